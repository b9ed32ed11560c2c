// Quantised files against onnxruntime: their answers, the form that their weights keep, and training through them.
import { assert, assertEqual } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { assertRuns, loadCases } from "../support/onnx.js";

/** Where a product's inputs are floats, the CPU's integer kernels round them to 7 or 8 bits. */
const ROUNDED = 2e-2;

export default async function (test, { rlx, backend }) {
  const { training, ...cases } = await loadCases("onnx-quantised.json.gz");

  for (const item of Object.values(cases)) {
    test(item.name, async () => {
      const before = rlx.memory()[backend];
      const model = await rlx.loadOnnx(item.model, { backend });
      try {
        if (item.stored) {
          const bytes = rlx.memory()[backend] - before;
          // Rows are filled up to whole tiles, and a texture to whole lines. In f32, it would be 4 times the file or more.
          assert(bytes < 2.5 * item.model.length, `a file of ${item.model.length} bytes takes ${bytes}`);
        }
        return await assertRuns(model, item, { tolerance: backend === "cpu" && !item.exact ? ROUNDED : 1e-5 });
      } finally {
        model.dispose();
        assertEqual(rlx.memory()[backend], before, "bytes after dispose");
      }
    });
  }

  test("the floats of a quantised file train as with PyTorch's fake quantisation, and its scales do not", async () => {
    const onnx = await rlx.loadOnnx(training.model, { backend });
    const model = onnx.asModel();
    const before = await model.weights();
    const ones = { data: new Float32Array(4 * 28).fill(1), shape: [4, 28] };
    await model.trainer({ loss: "mse", optimizer: "sgd", lr: 1 }).step(training.inputs.x, ones);
    const after = await model.weights();
    onnx.dispose();
    assertEqual(Object.keys(after).sort(), ["b", "gain", "ws"]);
    assertEqual(after.ws, before.ws, "the scales");
    for (const name of ["gain", "b"]) assertMatches(after[name], training.outputs[name], name);
  });
}
