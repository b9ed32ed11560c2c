// Real ONNX files with their inputs and onnxruntime's answers, made once in the user's cache folder.
import { join } from "node:path";
import { CACHE, ROOT, attempt, fail } from "./shell.mjs";

const PACKAGES = "torch torchvision transformers onnx onnxruntime onnxscript";

/** Makes the cases with these names, or else all of them. Returns their folder. */
export function makeOnnxCases(names = []) {
  const folder = join(CACHE, "onnx-cases");
  if (!attempt(process.env.PYTHON ?? "python3", [join(ROOT, "tests/hub/onnx_reference.py"), folder, ...names])) {
    fail(`the ONNX cases were not made. PYTHON must name a Python that has: ${PACKAGES}`);
  }
  return folder;
}
