// Whole imported models on one backend: their answers, their kernels, their memory and their training.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { assertRuns, loadCases } from "../support/onnx.js";
import { floats } from "../support/seeded.js";

const EXPORTS = ["cnn", "transformer", "unet"].flatMap((name) => [`${name}, torchscript`, `${name}, dynamo`]);
const STORED = ["dense", "f16", "f32 in float_data", "f16 in int32_data", "external"];
const LOOKALIKES = ["a spelled-out norm over another axis", "nearly a layer norm", "nearly a gelu"];

export default async function (test, { rlx, backend }) {
  const cases = await loadCases("onnx-models.json.gz");

  async function withModel(name, use, options) {
    const { model: file, files } = cases[name];
    const model = await rlx.loadOnnx({ "model.onnx": file, ...files }, { backend, ...options });
    try {
      return await use(model, cases[name]);
    } finally {
      model.dispose();
    }
  }
  const labelsOf = ({ labels }) => ({ data: labels, shape: [labels.length] });
  const sgd = ({ lr }, more) => ({ loss: "crossEntropy", optimizer: "sgd", lr, ...more });

  for (const name of [...EXPORTS, ...STORED, ...LOOKALIKES]) test(`runs ${name}`, () => withModel(name, assertRuns));

  for (const name of ["layer norm", "gelu", "tanh gelu"]) {
    test(`a spelled-out ${name} compiles to the same kernels as the operator`, async () => {
      const explain = async (model, item) => (await assertRuns(model, item), model.explain(item.inputs));
      const [own, spelled] = [await withModel(name, explain), await withModel(`${name}, spelled out`, explain)];
      const anonymous = (text) => text.replaceAll(/variable \d+/g, "variable");
      assertEqual(anonymous(spelled).split("\n"), anonymous(own).split("\n"), "the kernels");
    });
  }

  test("shape arithmetic costs no kernel", async () => {
    const kernels = (name) =>
      withModel(name, async (model, { inputs }) =>
        (await model.asModel().profile(inputs.x)).map(({ kernel }) => kernel),
      );
    assert(await withModel("cnn, torchscript", ({ operators }) => operators.Shape > 0), "the export has no Shape");
    assertEqual(await kernels("cnn, torchscript"), await kernels("cnn for one example"), "the kernels");
  });

  test("an input that sets a shape picks the plan, and one with an initialiser is optional", () =>
    withModel("settings", async (model) => {
      assertEqual(
        model.inputs.map(({ name }) => name),
        ["x", "shape"],
      );
      const list = (...data) => ({ data, shape: [data.length] });
      const run = async (more) => (await model.run({ x: list(1, 2, 3, 4), ...more })).y;
      assertEqual(await run({ shape: list(2, 2) }), { data: [11, 12, 13, 14], shape: [2, 2] });
      assertEqual(await run({ shape: list(-1, 1) }), { data: [11, 12, 13, 14], shape: [4, 1] });
      assertEqual(await run({ shape: list(2, 2), bias: list(1) }), { data: [2, 3, 4, 5], shape: [2, 2] });
      await assertFails(() => run({ shape: list(3, 1) }), "shape", "Reshape", "[4]", "[3, 1]");
      await assertFails(() => model.asModel(), "unsupported", '"x", "shape"');
    }));

  test("the weights are held once, whatever the shapes, and are freed", async () => {
    const before = rlx.memory()[backend];
    const held = () => rlx.memory()[backend] - before;
    await withModel("dense", async (model) => {
      const weights = held();
      assert(weights >= 4 * 17 * 32, `${weights} bytes cannot hold the weights`);
      const trainable = model.asModel();
      assertEqual(held(), weights, "bytes after asModel");
      await model.run({ x: floats("x", [2, 16]) });
      const running = held();
      await model.run({ x: floats("x", [1, 16]) });
      await trainable.predict(floats("x", [2, 16]));
      assert(held() - running < 4 * 16 * 32, `two more plans took ${held() - running} bytes`);
    });
    assertEqual(held(), 0, "bytes after dispose");
  });

  test("precision and policy decide how weights are stored", async () => {
    const measure = async (model, item) => [rlx.memory()[backend], await assertRuns(model, item)][0];
    const full = await withModel("f16", measure);
    const half = await withModel("f16", measure, { precision: "f16" });
    const mixed = await withModel("f16", measure, { policy: (name) => (name === "w" ? "f16" : undefined) });
    assert(half <= mixed && mixed < full, `f16, mixed and f32 take ${half}, ${mixed} and ${full} bytes`);
    const train = (model) => model.asModel().trainer({ loss: "mse", optimizer: "sgd", lr: 0.1 });
    await assertFails(() => withModel("f16", train, { precision: "f16" }), "unsupported", "f16");
  });

  for (const name of ["cnn, torchscript", "cnn, dynamo", "cnn for one example", "uneven windows"]) {
    test(`ten SGD steps follow PyTorch's losses: ${name}`, () =>
      withModel(name, async (model, item) => {
        const [trainer, losses] = [model.asModel().trainer(sgd(item)), []];
        while (losses.length < item.losses.length) {
          await trainer.step(item.inputs.x, labelsOf(item));
          losses.push(await trainer.loss());
        }
        assertNear(losses, item.losses, 1e-3, "the losses");
        return Math.max(...losses.map((loss, step) => Math.abs(loss - item.losses[step])));
      }));
  }

  test("training leaves statistics and frozen weights alone, shows in run, and survives save and load", () =>
    withModel("cnn, torchscript", async (onnx, item) => {
      const model = onnx.asModel();
      const before = await model.weights();
      await model
        .trainer(sgd(item, { trainable: (name) => !name.startsWith("conv1") }))
        .step(item.inputs.x, labelsOf(item));
      const after = await model.weights();
      assertEqual(after["conv2.weight"].shape, [16, 4, 3, 3]);
      for (const name of Object.keys(before)) {
        (/conv1|running/.test(name) ? assertEqual : assertDiffers)(after[name], before[name], name);
      }
      const trained = await model.predict(item.inputs.x);
      assertMatches((await onnx.run(item.inputs)).y, trained, "run after training");
      const file = await model.save();
      await withModel("cnn, torchscript", async (fresh) => {
        await fresh.asModel().load(file);
        assertMatches((await fresh.run(item.inputs)).y, trained, "run after load");
      });
    }));

  for (const name of ["cnn for one example", "transformer for two examples", "unet, dynamo"]) {
    test(`a Model takes any batch: ${name}`, () =>
      withModel(name, async (model, { inputs, outputs }) =>
        assertMatches(await model.asModel().predict(inputs.x), outputs.y, "y"),
      ));
  }

  test("asModel picks an output, leaves scalars out, and is disposed with its owner", () =>
    withModel("dense", async (onnx, { inputs, outputs }) => {
      const [first, second] = [onnx.asModel(), onnx.asModel({ output: "h" })];
      assertMatches(await first.predict(inputs.x), outputs.y, "y");
      assertEqual(Object.keys(await first.weights()), ["w", "b"]);
      await assertFails(() => onnx.asModel({ output: "z" }), "argument", '"y", "h"');
      await assertFails(() => first.predict(floats("x", [3, 15])), "shape", "[3, 15]");
      first.dispose();
      await assertFails(() => first.weights(), "disposed");
      assertMatches(await second.predict(inputs.x), outputs.h, "h");
      onnx.dispose();
      for (const use of [() => second.predict(inputs.x), () => onnx.run(inputs), () => onnx.asModel()]) {
        await assertFails(use, "disposed");
      }
    }));
}
