// One-node graphs against onnxruntime's answers, with their operands as inputs and again as constants.
import { assertRuns, loadCases } from "../support/onnx.js";

export default async function (test, { rlx, backend }) {
  for (const item of Object.values(await loadCases("onnx-operators.json.gz"))) {
    test(item.name, async () => {
      const model = await rlx.loadOnnx(item.model, { backend });
      await assertRuns(model, item).finally(() => model.dispose());
    });
  }
}
