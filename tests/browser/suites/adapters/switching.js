// Which adapter answers, what the cache may keep, and what disposing gives back.
import { adapterWeights } from "../../support/adapter-files.js";
import {
  ADAMW,
  ADAPTERS,
  F32,
  assertAdapted,
  assertLosses,
  filesOf,
  greedy,
  lossesOf,
} from "../../support/adapters.js";
import { assert, assertDiffers, assertEqual, assertFails } from "../../support/assert.js";
import { mapValues } from "../../support/graphs.js";
import { languageAnswers } from "../../support/language-answers.js";
import { collect } from "../../support/language-files.js";
import { fewerOnSoftware } from "../../support/selection.js";

const { info } = ADAPTERS.llama;
const { prompt, greedy: adapted } = info;
/** An adapter of the same shapes, which may share the first one's programs. */
const negated = (tensors) =>
  mapValues(tensors, ({ data, shape }, name) => ({ shape, data: data.map((x) => (/lora_B/.test(name) ? -x : x)) }));

export default function (everyTest, context) {
  const { rlx, backend } = context;
  const test = fewerOnSoftware(everyTest, context, [/between steps/, /same shapes/, /memory/]);
  const { withModel } = languageAnswers(context);
  const withLlama = (body) => withModel("llama/", F32, body);
  const testLlama = (name, body) => test(name, () => withLlama(body));

  /** From a model that has never had anything else in its cache. */
  const freshAnswer = (files) =>
    withLlama(async (model) => {
      if (files) await model.loadAdapter(files);
      return greedy(model, prompt);
    });

  const OTHERS = {
    "an adapter of the same shapes": filesOf("llama", {}, negated),
    "an adapter of another alpha": filesOf("llama", { lora_alpha: 1 }),
    "an adapter of other layers": filesOf("llama, with v_proj alone"),
    "the base": null,
  };
  for (const [title, files] of Object.entries(OTHERS)) {
    testLlama(`switching to ${title} and back never answers from the other's cache`, async (model) => {
      const expected = await freshAnswer(files);
      assertDiffers(expected, adapted, "the two answers");
      const other = files && (await model.loadAdapter(files));
      assertEqual(await greedy(model, prompt), expected, "the other's first answer");
      const adapter = await model.loadAdapter(filesOf("llama"));
      assert(model.adapter === adapter, "a loaded adapter is not the one in use");
      for (const round of [1, 2]) {
        assertEqual(await greedy(model, prompt), adapted, `round ${round}`);
        model.adapter = other;
        assertEqual(await greedy(model, prompt), expected, `the other's round ${round}`);
        model.adapter = adapter;
      }
    });
  }

  testLlama("generating between steps uses the weights so far, and does not disturb training", async (model) => {
    const adapter = await model.loadAdapter(filesOf("llama"));
    const trainer = adapter.trainer(ADAMW);
    const [answers, losses] = [[await greedy(model, prompt)], []];
    for (const from of [0, 10]) {
      losses.push(...(await lossesOf(trainer, { from, to: from + 10 })));
      answers.push(await greedy(model, prompt));
      assertEqual(answers.at(-1), await freshAnswer(await adapter.exportFiles()), `after step ${from + 10}`);
      assertDiffers(answers.at(-1), answers.at(-2), "the answers");
    }
    assertLosses(losses, ADAPTERS.llama.tensors.losses);
  });

  testLlama("weights that are set, or loaded from a checkpoint, empty the cache too", async (model) => {
    const adapter = await model.loadAdapter(filesOf("llama"));
    const trainer = adapter.trainer(ADAMW);
    const checkpoint = await trainer.save();
    await greedy(model, prompt);
    adapter.setWeights(negated(adapterWeights(info)));
    assertEqual(await greedy(model, prompt), await freshAnswer(filesOf("llama", {}, negated)));
    await trainer.load(checkpoint);
    assertEqual(await greedy(model, prompt), adapted);
  });

  testLlama("an adapter that has not changed keeps its cache", async (model) => {
    await model.loadAdapter(filesOf("llama"));
    await greedy(model, prompt);
    const reports = [];
    await model.generate([...prompt, adapted[0]], { maxTokens: 1, onProgress: (report) => reports.push(report) });
    assertEqual(reports[0].promptDone, prompt.length, "the tokens found in the cache");
  });

  testLlama("a call uses the adapter that was in use when it was made", async (model) => {
    const options = { maxTokens: 12, temperature: 0 };
    const ask = () => [model.generate(prompt, options), model.logits(prompt), model.stream(prompt, options)];
    const settle = async ([answer, logits, stream]) => [await answer, await logits, (await collect(stream)).join("")];
    const base = await settle(ask());
    const adapter = await model.loadAdapter(filesOf("llama"));
    const expected = await settle(ask());
    const first = ask();
    model.adapter = null;
    const second = ask();
    model.adapter = adapter;
    assertEqual([await settle(first), await settle(second)], [expected, base]);
  });

  testLlama("an adapter trains while another is in use", async (model) => {
    const trained = await model.loadAdapter(filesOf("llama, with v_proj alone"));
    await model.loadAdapter(filesOf("llama"));
    assertLosses(await lossesOf(trained.trainer(ADAMW)), ADAPTERS["llama, with v_proj alone"].tensors.losses);
    await assertAdapted(model, "llama");
  });

  testLlama("another model's adapter, a disposed one and a stranger are refused", async (model) => {
    const disposed = model.addAdapter();
    disposed.dispose();
    const adapter = await model.loadAdapter(filesOf("llama"));
    await withLlama((other) => assertFails(() => (model.adapter = other.addAdapter()), "argument"));
    await assertFails(() => (model.adapter = disposed), "disposed");
    await assertFails(() => (model.adapter = {}), "argument");
    assert(model.adapter === adapter, "the adapter in use changed");
    await assertAdapted(model, "llama");
  });

  testLlama("disposing of the adapter in use leaves the base, and of another leaves it", async (model) => {
    const base = await greedy(model, prompt);
    const other = model.addAdapter();
    const adapter = await model.loadAdapter(filesOf("llama"));
    const trainer = adapter.trainer(ADAMW);
    other.dispose();
    assertEqual(await greedy(model, prompt), adapted);
    adapter.dispose();
    assertEqual([model.adapter, await greedy(model, prompt)], [null, base]);
    for (const use of [() => adapter.exportFiles(), () => adapter.trainer(ADAMW), () => lossesOf(trainer)]) {
      await assertFails(use, "disposed");
    }
  });

  test("disposing of adapters, or of their model, gives the memory back", async () => {
    const memory = () => rlx.memory()[backend];
    const start = memory();
    const used = async (model) => {
      const adapter = await model.loadAdapter(filesOf("llama"));
      await lossesOf(adapter.trainer(ADAMW), { to: 2 });
      await greedy(model, prompt);
      return adapter;
    };
    const last = await withLlama(async (model) => {
      await greedy(model, prompt);
      const before = memory();
      const memoryAfterOne = async () => {
        const adapter = await used(model);
        assert(memory() > before, "an adapter takes no memory");
        adapter.dispose();
        return memory();
      };
      // The base's own scratch may go too.
      const after = await memoryAfterOne();
      assert(after <= before, `${after - before} bytes stay`);
      assertEqual(await memoryAfterOne(), after, "memory after a second adapter");
      return used(model);
    });
    assertEqual(memory(), start, "memory after the model");
    await assertFails(() => last.exportFiles(), "disposed");
  });
}
