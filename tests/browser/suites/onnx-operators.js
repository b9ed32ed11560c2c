// One-node graphs against onnxruntime's answers, with their operands as inputs and again as constants.
import { assert, assertDiffers } from "../support/assert.js";
import { assertRuns, loadCases } from "../support/onnx.js";

/** The mean and the deviation are within four standard errors, and the next run draws other numbers. */
async function assertDraws(model, { moments: [mean, deviation] }) {
  const { data } = (await model.run({})).y;
  const average = (values) => values.reduce((sum, x) => sum + x) / values.length;
  const found = [average(data), Math.sqrt(average(data.map((x) => (x - mean) ** 2)))];
  const allowed = (4 * deviation) / Math.sqrt(data.length);
  const isClose = Math.abs(found[0] - mean) < allowed && Math.abs(found[1] - deviation) < allowed;
  assert(isClose, `the mean and the deviation are ${found}, not ${[mean, deviation]}`);
  assertDiffers((await model.run({})).y.data, data, "two runs");
}

/** The case's outputs are those after a step towards outputs of 1. */
async function assertTrains(model, item) {
  const { data, shape } = item.outputs.y;
  const trainer = model.asModel().trainer({ loss: "mse", optimizer: "sgd", lr: item.lr });
  await trainer.step(item.inputs.x, { data: data.map(() => 1), shape });
  await assertRuns(model, item);
}

export default async function (test, { rlx, backend }) {
  for (const item of Object.values(await loadCases("onnx-operators.json.gz"))) {
    const check = item.moments ? assertDraws : item.lr ? assertTrains : assertRuns;
    test(item.name, async () => {
      const model = await rlx.loadOnnx(item.model, { backend });
      await check(model, item).finally(() => model.dispose());
    });
  }
}
