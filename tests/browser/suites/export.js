// exportOnnx, read back by loadOnnx. tests/hub/export.mjs gives the same files to ONNX's checker and to onnxruntime.
import { assert, assertDiffers, assertEqual, assertFails } from "../support/assert.js";
import {
  HUB_CASES,
  LAYER_CASES,
  SIZE_CASES,
  assertAgrees,
  importCases,
  operationCases,
} from "../support/export-cases.js";
import { using } from "../support/graphs.js";
import { smallNet, smallNetData } from "../support/networks.js";
import { floats } from "../support/seeded.js";

/** The first row for each set of methods and options. tests/hub/export.mjs has them all. */
function variedRows(cases) {
  const wordsOf = ({ name }) => String([...new Set(name.split("|")[0].match(/[a-z]\w+/gi))].sort());
  return [...new Map(cases.toReversed().map((each) => [wordsOf(each), each])).values()];
}

export default async function (test, { rlx, backend }) {
  const load = (bytes) => rlx.loadOnnx(bytes, { backend });
  const exportOf = (forward, input, options) =>
    using(rlx.model(forward, { input, backend }), (model) => model.exportOnnx(options));

  const roundTrip = ({ name, make, sizes, operators = [] }) =>
    test(name, async () => {
      const { model, batches, reference = model, others = [] } = await make(rlx, { backend });
      await using(await load(await model.exportOnnx({ sizes })), async (file) => {
        for (const operator of operators) assert(file.operators[operator], `the file has no ${operator}`);
        for (const batch of batches) await assertAgrees(reference, batch, (inputs) => file.run(inputs));
      });
      for (const made of [model, ...others]) made.dispose();
    });

  // A backend changes only how the weights are read.
  if (backend !== "cpu") return roundTrip(LAYER_CASES[0]);
  for (const each of [
    ...SIZE_CASES,
    ...LAYER_CASES,
    ...HUB_CASES.filter(({ name }) => !name.startsWith("timm, ")),
    ...(await importCases()),
    ...variedRows(await operationCases()),
  ])
    roundTrip(each);

  test("the file names its open axes", async () => {
    const inputs = { ids: { shape: ["time"], dtype: "i32" }, extra: { shape: ["width"] } };
    const forward = ({ ids, extra }) => ({ same: ids.neg(), longer: ids.tile([2]), fixed: extra });
    const bytes = await using(rlx.model(forward, { inputs }), (model) => model.exportOnnx({ sizes: { width: 7 } }));
    await using(await load(bytes), (file) => {
      const ports = [...file.inputs, ...file.outputs].map((port) => `${port.name} ${port.elementType} ${port.shape}`);
      assertEqual(ports, [
        "ids int64 batch,time",
        "extra float32 batch,7",
        "same int64 batch,time",
        "longer int64 batch,longer_1",
        "fixed float32 batch,7",
      ]);
    });
  });

  test("the weights are those at the call, and the same weights give the same bytes", () =>
    using(smallNet(rlx, { backend }), async (model) => {
      const before = await model.exportOnnx();
      const exporting = model.exportOnnx();
      const { x, y } = smallNetData("export", 4);
      await model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.5 }).step(x, y);
      assertEqual(await exporting, before);
      assertDiffers(await model.exportOnnx(), before, "the file after a step");
    }));

  test("random numbers are drawn afresh by the file", async () => {
    const forward = (x, { g }) => ({ even: g.uniform(x.shape, 2, 4), normal: g.normal(x.shape, 5, 0.1) });
    await using(await load(await exportOf(forward, [100])), async (file) => {
      const x = floats("x", [9, 100]);
      const { even, normal } = await file.run({ x });
      assertEqual([even.shape, normal.shape], [x.shape, x.shape]);
      assert(
        even.data.every((value) => value >= 2 && value <= 4) && normal.data.every((value) => Math.abs(value - 5) < 1),
        "out of range",
      );
      assertDiffers((await file.run({ x })).even, even, "two runs");
    });
  });

  test("what ONNX cannot express is refused by name", async () => {
    const slope = (x, { g }) => g.grad(x.sin().sum(), [x])[0].add(1);
    await assertFails(() => exportOf(slope, [2]), "unsupported", "grad");
    await assertFails(() => exportOf((x) => ({ x }), [2]), "unsupported", '"x"');
    await using(smallNet(rlx, { backend }), (inner) =>
      assertFails(() => exportOf((x) => inner.call(x, { training: true }), [2]), "unsupported", "nn.batchNorm"),
    );
  });

  test("a graph that changes with the batch size is refused", async () => {
    const changing = {
      tanh: (x) => (x.shape[0] === 1 ? x : x.tanh()),
      squeeze: (x) => x.squeeze(0),
      "a constant of mul": (x) => x.mul(Math.min(x.shape[0], 500)),
      slice: (x) => x.slice(0, 0, Math.ceil(x.shape[0] / 32)),
      split: (x, { g }) => g.concat(x.split(1).reverse()),
      constant: (x, { g }) => x.add(g.constant(floats("noise", x.shape))),
      "most other sizes": (x) => x.reshape([2, 3]),
    };
    for (const [cause, forward] of Object.entries(changing)) {
      await assertFails(() => exportOf(forward, [3]), "unsupported", "batch axis", cause);
    }
  });

  test("sizes are checked", async () => {
    const loop = (x) => x.split(1, 1).reduce((sum, step) => sum.tanh().add(step));
    await assertFails(() => exportOf(loop, ["time"]), "argument", "sizes", '"time"');
    const capped = (x) => x.slice(1, 0, Math.min(x.shape[1], 4096));
    await assertFails(() => exportOf(capped, ["time"]), "argument", "sizes", '"time"', "slice");
    const whenLarge = (x) => (Math.min(x.shape[1], x.shape[2]) > 64 ? x.neg() : x);
    await assertFails(() => exportOf(whenLarge, ["height", "width"]), "argument", "sizes", "neg");
    await assertFails(() => exportOf((x, nn) => nn.linear("fc", x, 2), ["width"]), "argument", "sizes", '"width"');
    await assertFails(() => exportOf(loop, ["time"], { sizes: { tiem: 3 } }), "argument", '"tiem"', '"time"');
    await assertFails(() => exportOf(loop, ["time"], { sizes: { batch: 3 } }), "argument", "always open");
    await assertFails(() => exportOf(loop, ["time"], { sizes: { time: 1.5 } }), "argument", '"time"', "whole");
    await assertFails(() => exportOf(loop, ["time"], { size: { time: 3 } }), "argument", '"sizes"');
    const model = smallNet(rlx, { backend });
    model.dispose();
    await assertFails(() => model.exportOnnx(), "disposed");
  });
}
