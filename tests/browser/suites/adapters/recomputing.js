// Recomputing blocks in the backward pass changes no loss, with dropout too.
import { adapterWeights } from "../../support/adapter-files.js";
import {
  ADAMW,
  ADAPTERS,
  BATCHES,
  F32,
  assertAdapted,
  assertLosses,
  filesOf,
  lossesOf,
} from "../../support/adapters.js";
import { assert, assertEqual, assertNear } from "../../support/assert.js";
import { parseExplanation } from "../../support/graphs.js";
import { languageAnswers } from "../../support/language-answers.js";
import { fewerOnSoftware } from "../../support/selection.js";

export default function (everyTest, context) {
  const test = fewerOnSoftware(everyTest, context, [/^llama, with dropout/]);
  const { withModel } = languageAnswers(context);

  for (const name of ["llama", "llama3", "qwen2", "qwen3", "gpt2"]) {
    const { info, tensors } = ADAPTERS[name];

    test(`${name}, with and without recomputing`, () =>
      withModel(`${name}/`, F32, async (model) => {
        const kernels = [];
        for (const recompute of [false, true]) {
          const trainer = (await model.loadAdapter(filesOf(name))).trainer({ ...ADAMW, recompute });
          assertLosses(await lossesOf(trainer), tensors.losses);
          kernels.push(parseExplanation(trainer.explain(BATCHES[0].x, BATCHES[0].y)).kernels);
        }
        assert(kernels[1] > kernels[0], `a step has ${kernels[0]} kernels, and ${kernels[1]} when it recomputes`);
      }));

    test(`${name}, with dropout, with and without recomputing`, () =>
      withModel(`${name}/`, F32, async (model) => {
        const train = (recompute) => {
          const adapter = model.addAdapter({ rank: 4, alpha: 6, dropout: 0.3, targets: "all-linear", seed: 1 });
          adapter.setWeights(adapterWeights(info));
          return lossesOf(adapter.trainer({ ...ADAMW, recompute }), { to: 8 });
        };
        const [kept, recomputed] = [await train(false), await train(true)];
        assertNear(recomputed, kept, 1e-4, "losses");
        assert(Math.abs(kept[0] - tensors.losses.data[0]) > 1e-3, "dropout did not change the loss");
      }));
  }

  test("lora_dropout draws anew at each step, and only in training", () =>
    withModel("llama/", F32, async (model) => {
      const adapter = await model.loadAdapter(filesOf("llama", { lora_dropout: 0.3 }));
      const trainer = adapter.trainer({ optimizer: "sgd", lr: 0 });
      assertEqual(new Set(await lossesOf(trainer, { batches: [BATCHES[0]], to: 3 })).size, 3, "distinct losses");
      assertNear((await trainer.evaluate(() => [BATCHES[0]])).loss, ADAPTERS.llama.tensors.losses.data[0], 1e-4);
      await assertAdapted(model, "llama");
    }));
}
