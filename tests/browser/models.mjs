import { dirname } from "node:path";
import { downloadModel } from "../../scripts/models.mjs";

const MINILM_FILES = [
  "config.json",
  "model.safetensors",
  "tokenizer.json",
  "tokenizer_config.json",
  "vocab.txt",
  "modules.json",
  "sentence_bert_config.json",
  "1_Pooling/config.json",
];

export const downloadMiniLm = () => downloadModel("sentence-transformers/all-MiniLM-L6-v2", MINILM_FILES);
export const downloadQuantisedMiniLm = () =>
  downloadModel("Xenova/all-MiniLM-L6-v2", [
    "config.json",
    "onnx/model_quantized.onnx",
    "tokenizer.json",
    "tokenizer_config.json",
  ]);
export const downloadResNet18 = () => downloadModel("timm/resnet18.a1_in1k", ["config.json", "model.safetensors"]);

/** `runSuite`'s options for a suite that reads /models/OWNER/NAME/. Each model is downloaded once, into the cache. */
export async function withModels() {
  const [folder] = await Promise.all([downloadMiniLm(), downloadResNet18()]);
  return { mounts: { "/models/": dirname(dirname(folder)) } };
}

/** The same, with MiniLM's ONNX export as well. */
export async function withOnnxModels() {
  await downloadModel("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx"]);
  return withModels();
}
