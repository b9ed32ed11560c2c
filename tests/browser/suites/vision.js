// The four vision models against PyTorch, and the one-example interface around them.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch, loadExpected } from "../support/expected.js";
import { f32, using } from "../support/graphs.js";
import { floats, integers, sizeOf } from "../support/seeded.js";

// A gradient is read as the change that one SGD step makes. A large power of two keeps all its digits.
const RATE = 1024;
const COUNTS = { "mnist-mlp": 101770, "mnist-cnn": 5258, "cifar-cnn": 113738, resnet: 77578 };
const SUFFIXES = { cpu: "Cpu", webgpu: "Webgpu", webgl: "Webgl" };
const MLP_EXPORTS = { cpu: "mlp_forward", webgpu: "mlp_forward_gpu", webgl: "mlp_forward_webgl" };

function makeCase({ key, input, params }) {
  const weights = params.map(({ name, shape, bound }) => [name, floats(`${key}/${name}`, shape, -bound, bound)]);
  const labels = integers(`${key}/labels`, [input[0]], 0, 10);
  return { x: floats(`${key}/x`, input, 0, 1), labels, weights: Object.fromEntries(weights) };
}

function gradients(before, after) {
  const change = (name) => before[name].data.map((w, i) => (w - after[name].data[i]) / RATE);
  return Object.fromEntries(Object.keys(before).map((name) => [name, f32(change(name), after[name].shape)]));
}

function flatten(weights) {
  return Float32Array.from(Object.values(weights).flatMap(({ data }) => [...data]));
}

function unflatten(flat, params) {
  let offset = 0;
  const cut = (shape) => ({ data: flat.subarray(offset, (offset += sizeOf(shape))), shape });
  return Object.fromEntries(params.map(({ name, shape }) => [name, cut(shape)]));
}

export default async function (test, { rlx, backend }) {
  const expected = await loadExpected("vision");
  const [forward, trainStep] = ["forward", "trainStep"].map((name) => name + SUFFIXES[backend]);

  for (const [name, { info, tensors }] of Object.entries(expected)) {
    test(`${name}: Model`, () =>
      using(rlx.model(info.slug, { backend }), async (model) => {
        const { x, labels, weights } = makeCase(info);
        model.setWeights(weights);
        const logits = await model.predict(x);
        const trainer = model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: RATE });
        await trainer.step(x, labels);
        const loss = f32([await trainer.loss()], []);
        return assertAllMatch({ logits, loss, ...gradients(weights, await model.weights()) }, tensors);
      }));

    if (info.input[0] !== 1) continue;
    test(`${name}: VisionModel`, () =>
      using(rlx.vision(info.slug), async (model) => {
        const { x, labels, weights } = makeCase(info);
        const params = flatten(weights);
        const calls = [model[forward](x.data, params), model[trainStep](x.data, labels.data[0], params, RATE)];
        for (const call of calls) assertEqual(call instanceof Promise, backend === "webgpu", "asynchronous");
        const [logits, step] = await Promise.all(calls);
        assertEqual(params, flatten(weights), "the caller's parameters");
        const results = { logits: { data: logits, shape: [1, logits.length] }, loss: f32([step.loss], []) };
        assertAllMatch({ ...results, ...gradients(weights, unflatten(step.params, info.params)) }, tensors);
      }));

    test(`${info.slug}: info, initial parameters and synthetic data`, () =>
      using(rlx.vision(info.slug), (model) => {
        const { title, ...rest } = rlx.modelInfo(info.slug);
        assertEqual(model.info, { title, ...rest });
        assert(title.length > 0, "no title");
        assertEqual(rest, {
          slug: info.slug,
          inputDims: info.input.slice(1),
          inputLen: sizeOf(info.input),
          numClasses: 10,
          paramNames: info.params.map(({ name }) => name),
          paramSizes: info.params.map(({ shape }) => sizeOf(shape)),
          paramFlatLen: COUNTS[info.slug],
          webglTrain: true,
        });
        assertEqual(model.initParams(7), model.initParams(7));
        assertDiffers(model.initParams(7), model.initParams(8), "two seeds");
        const initial = unflatten(model.initParams(), info.params);
        for (const { name, shape, bound } of info.params) {
          const deviation = Math.sqrt(initial[name].data.reduce((sum, w) => sum + w * w, 0) / sizeOf(shape));
          const he = shape.length > 1 ? bound / Math.sqrt(3) : 0;
          assertNear(deviation, he, 0.3 * he, `the scale of ${name}`);
        }
        const { x, label } = model.syntheticBatch(3);
        assertEqual({ x, label }, model.syntheticBatch(3));
        assert(x.length === rest.inputLen && x.every((v) => v >= 0 && v <= 1), "x is not from 0 to 1");
        assert(Number.isInteger(label) && label >= 0 && label < 10, `label ${label}`);
      }));
  }

  test("the list of models", () => assertEqual(rlx.listVisionModels().toSorted(), Object.keys(COUNTS).sort()));

  test("steps at the default rate lower the loss, and allocate nothing more", () =>
    using(rlx.vision("mnist-cnn"), async (model) => {
      const { x, label } = model.syntheticBatch(1);
      const first = await model[trainStep](x, label, model.initParams(1));
      assertEqual(first, await model[trainStep](x, label, model.initParams(1), 0.01));
      const held = rlx.memory();
      let step = first;
      for (let i = 0; i < 10; i++) step = await model[trainStep](x, label, step.params);
      assert(step.loss < first.loss / 2, `the loss went from ${first.loss} to ${step.loss}`);
      assertEqual(rlx.memory(), held, "memory");
    }));

  test("wrong arguments say what was expected, and leave the model working", () =>
    using(rlx.vision("mnist-mlp"), async (model) => {
      const [{ x }, params] = [model.syntheticBatch(), model.initParams()];
      const logits = await model[forward](x, params);
      await assertFails(() => model[forward](x.subarray(1), params), ["argument", "shape"], "784");
      await assertFails(() => model[forward](x, params.subarray(1)), ["argument", "shape"], /101,?770/);
      for (const label of [10, -1, 1.5, NaN]) await assertFails(() => model[trainStep](x, label, params), "argument");
      for (const name of ["vision", "modelInfo", "model"]) {
        await assertFails(() => rlx[name]("lenet"), "argument", "lenet", "mnist-cnn");
      }
      await assertFails(() => rlx.model("resnet", { backend: "cuda" }), "argument", "cuda", "webgpu");
      assertEqual(await model[forward](x, params), logits);
    }));

  test("rlx.wasm", async () => {
    assertEqual(await rlx.wasm.init_webgpu(), rlx.webgpuReady, "init_webgpu");
    assert(new rlx.wasm.VisionBench("mnist-mlp"), "VisionBench");
    const [x, w1, b1, w2, b2] = [
      [1, 2],
      [1, -1, 2, 3, -2, 0.5],
      [0.5, 1, -1],
      [1, 2, 3, 4, 5, 6],
      [10, 20],
    ];
    const weights = [w1, b1, w2, b2].map((values) => Float32Array.from(values));
    const mlp = (x) => rlx.wasm[MLP_EXPORTS[backend]](Float32Array.from(x), 2, 3, 2, ...weights);
    await assertFails(() => mlp([1, 2, 3]), ["argument", "shape"]);
    const result = mlp(x);
    assertEqual(result instanceof Promise, backend === "webgpu", "asynchronous");
    assertEqual(await result, [27.5, 47]);
  });
}
