// loadTextModel with an ONNX file, against the same model from its safetensors.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { mapValues, using, usingAll } from "../support/graphs.js";
import { TEXTS, filesOf, tasks } from "../support/tiny-hub.js";

const FILE = "onnx/model.onnx";
const TOKENS = { shape: ["length"], dtype: "i32" };
const SHORT_TEXTS = TEXTS.slice(0, 4);

export default function (test, { rlx, backend }) {
  const load = (files, options) => rlx.loadTextModel(files, { backend, file: FILE, ...options });

  /** A case's repository, whose weights are in a file with the names that transformers' exports have. */
  async function repositoryOf(name, { output, sizes, settings } = {}) {
    const { "model.safetensors": _, ...others } = filesOf(tasks[name].info, settings);
    const original = await rlx.loadTextModel(filesOf(tasks[name].info), { backend });
    const forward = ({ input_ids, attention_mask, token_type_ids }) => {
      const result = original.call({
        inputIds: input_ids,
        attentionMask: attention_mask,
        tokenTypeIds: token_type_ids,
      });
      return { [output ?? (original.labels.length > 0 ? "logits" : "last_hidden_state")]: result };
    };
    const names = Object.keys(original.preprocess(["a"])).map((key) => key.replace(/[A-Z]/g, "_$&").toLowerCase());
    const inputs = Object.fromEntries(names.map((key) => [key, TOKENS]));
    const file = await using(rlx.model(forward, { inputs, backend }), (model) => model.exportOnnx({ sizes }));
    return { original, files: { ...others, [FILE]: file } };
  }

  async function withBoth(name, use, options) {
    const { original, files } = await repositoryOf(name, options);
    await usingAll([original, await load(files)], (_, model) => use(model, original, files));
  }
  const scoresOf = (results) => results.flat().map(({ score }) => score);
  const withoutScores = (results) => results.flat().map((result) => ({ ...result, score: 0 }));
  const assertSameScores = (ours, theirs) => {
    assertEqual(withoutScores(ours), withoutScores(theirs));
    assertNear(scoresOf(ours), scoresOf(theirs), 1e-4, "scores");
  };

  for (const name of ["embed: older flags", "embed: prompts"]) {
    test(name, () =>
      withBoth(name, async (model, original) => {
        assertEqual([model.maxLength, model.labels, model.prompts], [original.maxLength, [], original.prompts]);
        assertMatches(await model.embed(SHORT_TEXTS), await original.embed(SHORT_TEXTS), "embed");
        const batch = model.preprocess(SHORT_TEXTS);
        assertMatches(await model.predict(batch), await original.predict(batch), "predict");
        await assertFails(() => model.classify(["a"]), "unsupported", "no such head");
      }),
    );
  }

  test("classify, with an architecture that Rlx does not know", () =>
    withBoth(
      "classify: one of three",
      async (model, original) =>
        assertSameScores(await model.classify(SHORT_TEXTS), await original.classify(SHORT_TEXTS)),
      { settings: { model_type: "electra" } },
    ));

  test("rank", () =>
    withBoth("classify: one score", async (model, original) => {
      assertNear(await model.rank("a query", SHORT_TEXTS), await original.rank("a query", SHORT_TEXTS), 1e-4);
    }));

  test("entities, from a file that fixes the length", () =>
    withBoth(
      "entities: roberta",
      async (model, original) => {
        assertEqual(model.maxLength, 23);
        const text = "The cat sat on a mat.";
        assertSameScores(await model.entities(text), await original.entities(text));
      },
      { sizes: { length: 23 } },
    ));

  test("a file that exportOnnx wrote loads as it is, trains, and is exported again", () =>
    withBoth("classify: one of three", async (_, original, files) => {
      await using(await load({ ...files, [FILE]: await original.exportOnnx() }), async (model) => {
        const examples = model.labels.map((label, at) => ({ text: TEXTS[at], label }));
        const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 3e-3 });
        const epochs = await trainer.fit(model.batches(examples), { epochs: 20 });
        assert(
          epochs.at(-1).loss < epochs[0].loss / 2,
          `the loss went from ${epochs[0].loss} to ${epochs.at(-1).loss}`,
        );
        await using(await load({ ...files, [FILE]: await model.exportOnnx() }), async (again) =>
          assertSameScores(await again.classify(SHORT_TEXTS), await model.classify(SHORT_TEXTS)),
        );
      });
    }));

  test("what a graph cannot do is refused, and a refused load leaves nothing behind", () =>
    withBoth("classify: one of three", async (model, _, files) => {
      await assertFails(() => model.embed(["a"]), "unsupported", "hidden states");
      await assertFails(() => model.addAdapter(), "unsupported", "adapter");
      await assertFails(() => model.lastLayers(1), "unsupported", "lastLayers");
      await assertFails(() => model.exportFiles(), "unsupported", "exportFiles");
      const tooLong = mapValues(model.preprocess(["a"]), () => ({ data: new Int32Array(999), shape: [1, 999] }));
      await assertFails(() => model.predict(tooLong), "shape", "limit");

      const { info } = tasks["classify: one of three"];
      const picture = await using(rlx.model("mnist-mlp", { backend }), (mlp) => mlp.exportOnnx());
      const [masked, dense] = [
        await repositoryOf("embed: prompts", { output: "logits", settings: { architectures: ["BertForMaskedLM"] } }),
        await repositoryOf("embed: Dense"),
      ];
      for (const { original } of [masked, dense]) original.dispose();
      const before = rlx.memory();
      await assertFails(() => load(files, { labels: ["a", "b"] }), "unsupported", "labels");
      await assertFails(() => load(files, { file: "model.safetensors" }), "argument", ".onnx");
      await assertFails(() => load(files, { file: "other.onnx" }), "argument", "other.onnx");
      await assertFails(() => load({ ...files, [FILE]: picture }), "unsupported", '"x"', "input_ids");
      await assertFails(() => load(masked.files), "unsupported", '"logits"');
      await assertFails(() => load(dense.files), "unsupported", "Dense");
      const config = filesOf(info, { id2label: { 0: "a", 1: "b" } })["config.json"];
      await assertFails(() => load({ ...files, "config.json": config }), "format", "2 labels", "3 scores");
      assertEqual(rlx.memory(), before, "the memory in use");
    }));
}
