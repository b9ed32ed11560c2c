// Finds or makes the model files that some cases need.
import { join } from "node:path";
import { downloadModel } from "../scripts/models.mjs";
import { makeOnnxCases } from "../scripts/onnx-cases.mjs";
import { CACHE, attempt, fail } from "../scripts/shell.mjs";

export const PYTHON = process.env.PYTHON ?? "python3";
export const RANDOM_MODELS = join(CACHE, "bench-models");

/** By the names that host/models.py knows. */
function modelsOfCase({ workload, peer, variant }) {
  const [kind, name, size] = workload.split(":");
  if (kind === "real" && name === "gpt") return `gpt-${size.split("x")[1]}`;
  if (kind === "chain") return `chain-${name}`;
  if (kind === "growth" && name === "onnx") return `deep-${size}`;
  if (kind === "adapter") return [`${name}-folder`, `${name}-adapter`];
  if (variant === "adapter") return [name, `${name}-adapter`];
  if (kind === "decode" || kind === "prefill") return peer === "ort" ? `${name}-onnx${variant && `-${variant}`}` : name;
  if (kind === "infer" || kind === "real") return name;
}

export const modelsOf = (cases) => [...new Set(cases.flatMap(modelsOfCase).filter(Boolean))];

/** By the names that tests/hub/onnx_reference.py knows. */
function onnxCasesOf(cases) {
  const names = cases.flatMap(({ workload }) => /^(?:file|sentence):(.*)/.exec(workload)?.[1] ?? []);
  return [...new Set(names)];
}

/** Real MiniLM from the hub, so that its ONNX graph is an exporter's own; the other models with random weights. */
export async function modelMounts(cases, { randomWeights }) {
  const needed = new Set(modelsOf(cases));
  const mounts = { "/models/": RANDOM_MODELS };
  if (!randomWeights && needed.delete("minilm")) {
    const files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];
    mounts["/models/minilm/"] = await downloadModel("sentence-transformers/all-MiniLM-L6-v2", files);
    const graphs = ["onnx/model.onnx", "onnx/model_quantized.onnx"];
    mounts["/models/minilm-onnx/"] = join(await downloadModel("Xenova/all-MiniLM-L6-v2", graphs), "onnx");
  }
  const onnxCases = onnxCasesOf(cases);
  if (onnxCases.length) mounts["/models/onnx-cases/"] = makeOnnxCases(onnxCases);
  if (needed.size && !attempt(PYTHON, ["bench/host/models.py", RANDOM_MODELS, ...needed])) {
    fail("these rows need Python with numpy: pip install numpy, or set PYTHON");
  }
  return mounts;
}
