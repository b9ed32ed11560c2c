// Branches, loops and shapes that depend on the data; and which of a file's tensors train.
import { assert, assertDiffers, assertEqual, assertFails, failureOf } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { assertRuns, loadCases, tensorsOf } from "../support/onnx.js";

const scalar = (value) => ({ data: [value], shape: [] });
const onesLike = ({ data, shape }) => ({ data: data.map(() => 1), shape });

export default async function (test, { rlx, backend }) {
  const cases = await loadCases("onnx-graphs.json.gz");
  const load = (name) => rlx.loadOnnx(cases[name].model, { backend });

  async function withModel(name, use) {
    const model = await load(name);
    try {
      return await use(model, cases[name]);
    } finally {
      model.dispose();
    }
  }

  for (const { name } of Object.values(cases).filter(({ runs }) => runs)) {
    test(name, () =>
      withModel(name, async (model, item) => {
        const more = item.more.map(({ inputs, outputs }) => ({
          inputs: tensorsOf(inputs),
          outputs: tensorsOf(outputs),
        }));
        for (const run of [item, ...more]) await assertRuns(model, run);
        const bytes = rlx.memory()[backend];
        // All at once now, with every program compiled.
        await Promise.all([item, ...more].map((run) => assertRuns(model, run)));
        assertEqual(rlx.memory()[backend], bytes, "bytes after more runs");
      }),
    );
  }

  test("a run in stages keeps the inputs that it was given, and has a profile of them all", () =>
    withModel("a shape that the device computes", async (model) => {
      const x = { data: Float32Array.of(1, 2, 9), shape: [3] };
      const running = model.run({ x });
      x.data.fill(0);
      assertEqual((await running).y.data, [1, 2]);
      assert(model.explain({ x }).includes("The rest depends on the data"), model.explain({ x }));
      assert((await model.profile({ x })).length > 0, "the profile is empty");
      await assertFails(() => model.asModel(), "unsupported", "Range", '"size"', "depends on the data");
    }));

  test("loops stop at the limit on their iterations, which counts them all", () =>
    withModel("nested Loops", async (model, { inputs }) => {
      const run = (changes, options) => model.run({ ...inputs, ...changes }, options);
      await assertFails(() => run({ step: scalar(0) }), "limit", "Loop", "10000 iterations", "maxIterations");
      await assertFails(() => run({ count: scalar(2e9) }), "limit", "10000 iterations");
      await assertFails(() => run({}, { maxIterations: 9 }), "limit", "9 iterations");
      assertEqual((await run({}, { maxIterations: 10 })).total.data, [7]);
      await assertFails(() => run({}, { maxIterations: -1 }), "argument", "maxIterations");
    }));

  test("an abort ends a run, and the model runs again", () =>
    withModel("nested Loops", async (model, item) => {
      const endless = { ...item.inputs, step: scalar(0) };
      const signal = AbortSignal.timeout(20);
      assert(
        (await failureOf(() => model.run(endless, { signal, maxIterations: 2e9 }))) === signal.reason,
        "a late abort",
      );
      assert((await failureOf(() => model.run(item.inputs, { signal }))) === signal.reason, "an early abort");
      await assertRuns(model, item);
      const running = model.run(endless, { maxIterations: 2e9 });
      model.dispose();
      await assertFails(() => running, "disposed");
    }));

  test("refuses a cycle, and names what a subgraph needs", async () => {
    await assertFails(() => load("a cycle"), "format", "depends on its own result");
    await assertFails(() => load("a branch that reads the other"), "format", "nothing before it gives");
    await assertFails(() => load("a function that calls itself"), "limit", "nested");
    await assertFails(() => load("a sequence as an output"), "unsupported", '"y" is a sequence');
    await assertFails(
      () => load("unsupported branches"),
      "unsupported",
      "operator Det",
      /Normalizer.*classical models/,
    );
  });

  for (const { name, trains } of Object.values(cases).filter((item) => item.trains)) {
    test(`trains as PyTorch does: ${name}`, () =>
      withModel(name, async (onnx, { inputs, outputs }) => {
        const model = onnx.asModel();
        const x = inputs.z ? inputs : inputs.x;
        const before = await model.weights();
        const trainer = model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.1 });
        for (let step = 0; step < 3; step++) await trainer.step(x, onesLike(outputs.y));
        for (const [key, after] of Object.entries(await model.weights())) {
          (trains.includes(key) ? assertDiffers : assertEqual)(after, before[key], key);
        }
        assertMatches(await model.predict(x), outputs.y, "predict");
        assertMatches((await onnx.run(inputs)).y, outputs.y, "run");
      }));
  }

  test("asModel gives several outputs by name, and tensors inside the graph", () =>
    withModel("a Loop and an If", async (onnx, { inputs }) => {
      const expected = await onnx.run(inputs);
      const results = await onnx.asModel({ outputs: ["h", "y", "total"] }).predict(inputs);
      assertEqual(Object.keys(results), ["h", "y", "total"]);
      for (const name of ["h", "y"]) assertMatches(results[name], expected[name], name);
      assertMatches(
        results.total,
        { data: Float32Array.of(inputs.z.data.reduce((a, b) => a + b)), shape: [] },
        "total",
      );
      await assertFails(() => onnx.asModel().predict({ x: inputs.x }), "argument", '"z" is missing');
      await assertFails(
        () => onnx.asModel({ output: "y", outputs: ["h"] }),
        "argument",
        "output cannot go with outputs",
      );
      await assertFails(() => onnx.asModel({ outputs: [] }), "argument", "at least one");
    }));

  test("files that have only the initialisers, and that trained them all, still load", () =>
    withModel("weights and constants", async (onnx, { inputs: { x }, outputs }) => {
      const model = onnx.asModel();
      const { mean, std, v, w, b } = await model.weights();
      const earlier = rlx.model(
        (input, nn) =>
          input
            .sub(nn.param("mean", [3]))
            .div(nn.param("std", [3]))
            .matmul(nn.param("v", [3, 3])),
        { input: [3], backend },
      );
      earlier.setWeights({ mean, std, v });
      const options = { loss: "mse", optimizer: "adam", lr: 0.1 };
      const [first, second] = [earlier.trainer(options), model.trainer(options)];
      await first.step(x, onesLike(outputs.y));
      const saved = await earlier.weights();
      for (const restore of [
        async () => model.load(await earlier.save()),
        async () => second.load(await first.save()),
      ]) {
        await second.step(x, onesLike(outputs.y));
        await restore();
        const now = await model.weights();
        for (const [name, tensor] of Object.entries({ ...saved, w, b, twin: saved.v }))
          assertEqual(now[name], tensor, name);
      }
      earlier.dispose();
    }));
}
