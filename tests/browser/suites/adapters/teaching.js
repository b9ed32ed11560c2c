// The recipe of docs/adapters.md, on SmolLM2-135M-Instruct's files at /smollm2/.
import { assert } from "../../support/assert.js";
import { using } from "../../support/graphs.js";
import { EXAM, HARDER_EXAM, LESSONS, examine } from "../../support/orders.js";

/** Gives the seconds that it took. */
async function teach(model) {
  const start = performance.now();
  const adapter = model.addAdapter({ rank: 8, alpha: 16, targets: "all-linear" });
  const lr = (step) => 1e-3 * Math.min((step + 1) / 3, 1 - step / 50);
  const trainer = adapter.trainer({ optimizer: "adamw", lr, clipNorm: 1 });
  await trainer.fit(model.batches(LESSONS, { batchSize: 4 }), { epochs: 2 });
  trainer.dispose();
  return (performance.now() - start) / 1000;
}

export default function (test, { rlx, backend }) {
  test("100 examples take SmolLM2 at q4 from under 20% right to over 90%", async () => {
    const taught = new Set(LESSONS.map((messages) => messages.at(-1).content));
    assert(!EXAM.some((messages) => taught.has(messages.at(-1).content)), "the exam has an order that is taught");
    return using(
      await rlx.loadLanguageModel("/smollm2/", { backend, precision: "q4", cache: false }),
      async (model) => {
        const before = await examine(model, EXAM);
        const seconds = await teach(model);
        const after = await examine(model, EXAM);
        assert(before < 0.2 && after > 0.9, `${before} of the answers were right before, and ${after} after`);
        return { before, after, harder: await examine(model, HARDER_EXAM), seconds };
      },
    );
  });
}
