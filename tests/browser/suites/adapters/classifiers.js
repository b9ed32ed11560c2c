// Adapters on small text and image models, against PEFT: logits and twenty steps.
import { ADAMW, ADAPTERS, assertLosses, baseOf, filesOf, lossesOf } from "../../support/adapters.js";
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../../support/assert.js";
import { assertMatches } from "../../support/expected.js";
import { using } from "../../support/graphs.js";
import { fewerOnSoftware } from "../../support/selection.js";
import { architectures, batchOf, filesOf as repositoryOf } from "../../support/tiny-hub.js";

/** ViT's and DINOv2's modules had these names in older transformers, and so they do in most published adapters. */
const olderName = (name) =>
  name
    .replace("vit.layers.", "vit.encoder.layer.")
    .replace(/([qkv])_proj/, (_, letter) => `attention.${{ q: "query", k: "key", v: "value" }[letter]}`)
    .replace("o_proj", "output.dense")
    .replace(/(vit\..*)mlp\.fc([12])/, (_, layer, at) => `${layer}${at === "1" ? "intermediate" : "output"}.dense`);

export default function (everyTest, context) {
  const { rlx, backend } = context;
  const test = fewerOnSoftware(everyTest, context, [/^(bert|vit|resnet)$/]);

  /** `body` gets the model and four batches. `settings` change the base's config. */
  async function withBase(name, body, { settings, ...options } = {}) {
    const { info } = architectures[baseOf(name)];
    const loader = info.config.vocab_size ? "loadTextModel" : "loadImageModel";
    const batches = [0, 1, 2, 3].map((step) => batchOf(info.config, step)).map(([x, y]) => ({ x, y }));
    const model = await rlx[loader](repositoryOf(info, settings), { backend, ...options });
    return using(model, () => body(model, batches));
  }

  async function assertFollowsPeft(model, batches, name, options) {
    const { logits, losses } = ADAPTERS[name].tensors;
    const adapter = await model.loadAdapter(filesOf(name));
    const error = assertMatches(await model.predict(batches[0].x), logits, "logits");
    const found = await lossesOf(adapter.trainer({ ...ADAMW, ...options }), { batches });
    return { logits: Number(error.toPrecision(2)), losses: assertLosses(found, losses) };
  }

  for (const name of Object.keys(ADAPTERS).filter((name) => baseOf(name) in architectures)) {
    test(name, () => withBase(name, (model, batches) => assertFollowsPeft(model, batches, name)));
  }

  for (const name of ["bert", "vit", "resnet"]) {
    test(`${name}, recomputed`, () =>
      withBase(name, (model, batches) => assertFollowsPeft(model, batches, name, { recompute: true })));

    test(`${name}, whose base and head stay as they were`, () =>
      withBase(name, async (model, batches) => {
        const answer = () => model.predict(batches[0].x);
        const before = [await model.weights(), await answer()];
        const adapter = await model.loadAdapter(filesOf(name));
        await lossesOf(adapter.trainer(ADAMW), { batches, to: 4 });
        const trained = await answer();
        model.adapter = null;
        assertEqual([await model.weights(), await answer()], before);
        model.adapter = adapter;
        assertEqual(await answer(), trained);
        adapter.dispose();
        assertEqual([model.adapter, await answer()], [null, before[1]]);
      }));
  }

  test("a model's own weights do not train under an adapter", () =>
    withBase("bert", async (model, [{ x, y }]) => {
      const trainer = model.trainer({ ...ADAMW, loss: "crossEntropy" });
      await trainer.step(x, y);
      model.addAdapter();
      await assertFails(() => trainer.step(x, y), "argument", "adapter.trainer");
      model.adapter = null;
      await trainer.step(x, y);
    }));

  test("a task keeps the adapter that it began with", () =>
    withBase("bert", async (model) => {
      const base = await model.embed("a cat");
      await model.loadAdapter(filesOf("bert"));
      const adapted = await model.embed("a cat");
      const begun = model.embed("a cat");
      model.adapter = null;
      assertDiffers(adapted, base, "the features");
      assertEqual([await begun, await model.embed("a cat")], [adapted, base]);
    }));

  test("a pooler that the files lacked is saved with the head", async () => {
    const x = { inputIds: { data: [2, 5, 7, 3], shape: [1, 4] } };
    const withSeed = async (seed, body) =>
      using(await rlx.loadTextModel("/tests/fixtures/tiny-bert/", { backend, labels: ["a", "b"], seed }), body);
    const [files, logits] = await withSeed(1, async (model) => [
      await model.addAdapter().exportFiles(),
      await model.predict(x),
    ]);
    await withSeed(2, async (model) => {
      await model.loadAdapter(files);
      assertMatches(await model.predict(x), logits, "logits");
    });
  });

  for (const name of ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "vit", "dinov2", "resnet"]) {
    test(`${name}, with a new adapter that is trained and exported`, () =>
      withBase(name, async (model, batches) => {
        const base = await model.predict(batches[0].x);
        const adapter = model.addAdapter({ rank: 4, targets: name === "resnet" ? ["convolution"] : "all-linear" });
        assertMatches(await model.predict(batches[0].x), base, "the first logits");
        const losses = await lossesOf(adapter.trainer({ ...ADAMW, lr: 0.01 }), { batches: [batches[0]] });
        assert(losses[19] < 0.8 * losses[0], `the loss went from ${losses[0]} to ${losses[19]}`);
        const files = await adapter.exportFiles();
        const { tensors } = rlx.readSafetensors(files["adapter_model.safetensors"]);
        for (const [key, shape] of Object.entries(ADAPTERS[name].info.shapes)) {
          assertEqual(tensors[key]?.shape.length, shape.length, `the axes of ${key}`);
        }
        await withBase(name, async (again) => {
          await again.loadAdapter(files);
          assertEqual(await again.predict(batches[0].x), await model.predict(batches[0].x));
        });
      }));
  }

  for (const name of ["vit", "dinov2"]) {
    test(`${name}, with the older names of its modules`, () =>
      withBase(name, async (model, batches) => {
        const { info, tensors } = ADAPTERS[name];
        const renamed = (all) => Object.fromEntries(Object.entries(all).map(([key, each]) => [olderName(key), each]));
        await model.loadAdapter(filesOf(name, { target_modules: info.config.target_modules.map(olderName) }, renamed));
        assertMatches(await model.predict(batches[0].x), tensors.logits, "logits");
      }));
  }

  test("bert, whose own dropout stays off", () =>
    withBase("bert", (model, batches) => assertFollowsPeft(model, batches, "bert"), {
      settings: { hidden_dropout_prob: 0.5, attention_probs_dropout_prob: 0.5, classifier_dropout: 0.5 },
    }));

  test("bert, with a loss of the caller's own", () =>
    withBase("bert", async (model, batches) => {
      const adapter = await model.loadAdapter(filesOf("bert"));
      const trainer = adapter.trainer({ ...ADAMW, loss: (logits, labels) => logits.crossEntropy(labels).mul(2) });
      assertNear(await lossesOf(trainer, { batches, to: 1 }), 2 * ADAPTERS.bert.tensors.losses.data[0], 1e-4);
    }));

  test("bert, on a base in f16", () =>
    withBase(
      "bert",
      async (model, batches) => {
        const adapter = await model.loadAdapter(filesOf("bert"));
        // Rounding to f16 moves a weight by up to 5e-4 of itself.
        assertLosses(await lossesOf(adapter.trainer(ADAMW), { batches }), ADAPTERS.bert.tensors.losses, 0.01);
      },
      { precision: "f16" },
    ));

  test("bert, given another model's files or a target that it cannot adapt", () =>
    withBase("bert", async (model, batches) => {
      const adapter = await model.loadAdapter(filesOf("bert"));
      const codes = ["argument", "format", "shape", "unsupported"];
      for (const other of ["distilbert", "llama"]) await assertFails(() => model.loadAdapter(filesOf(other)), codes);
      await assertFails(() => model.addAdapter({ targets: ["word_embeddings"] }), codes, "word_embeddings");
      assert(model.adapter === adapter, "the adapter in use changed");
      assertMatches(await model.predict(batches[0].x), ADAPTERS.bert.tensors.logits, "logits");
    }));
}
