// Writes a model back as the files of a repository.
import { writeSafetensors } from "../safetensors.js";
import { checkShape, sizeOf } from "../tensor.js";
import type { Files, Named, Tensor } from "../types.js";
import type { Config } from "./architecture.js";
import type { Loaded } from "./load.js";

/** They describe a head, and so go with the one that they came with. */
const HEAD_SETTINGS = ["id2label", "label2id", "num_labels", "_num_labels", "problem_type", "finetuning_task"];

function timmConfig({ architecture, labels }: Loaded): Config {
  if (!architecture.hasNewHead) return architecture.config;
  const { label_descriptions: _, model_args: given, ...config } = architecture.config;
  const model_args = given ? { ...given, num_classes: labels.length } : undefined;
  return { ...config, model_args, num_classes: labels.length, label_names: labels };
}

function transformersConfig({ architecture, labels }: Loaded): Config {
  const { outline, task, hasHead, hasNewHead } = architecture;
  const { torch_dtype: _, ...config }: Config = architecture.config;
  const kind = task === "tokens" ? "Token" : outline.longest > 0 ? "Sequence" : "Image";
  if (hasNewHead) for (const setting of HEAD_SETTINGS) delete config[setting];
  if (hasHead) {
    config.id2label = Object.fromEntries(labels.entries());
    config.label2id = Object.fromEntries(labels.map((label, id) => [label, id]));
  }
  const architectures = [outline.class + (hasHead ? `For${kind}Classification` : "Model")];
  return { ...config, model_type: architecture.name, architectures, dtype: "float32", torch_dtype: "float32" };
}

/** A whole number keeps the point that it has in `original`: transformers refuses 1 where it expects 1.0. */
function textOf(config: Config, original: string): string {
  const floats = new Set(Array.from(original.matchAll(/"(\w+)"\s*:\s*-?\d+[.eE]/g), ([, key]) => key));
  const withPoint = (field: string, key: string) => (floats.has(key) ? `${field}.0` : field);
  return `${JSON.stringify(config, null, 2).replace(/^ {2}"(\w+)": -?\d+(?=,?$)/gm, withPoint)}\n`;
}

/** The weights that the model's class has and does not use. Where the files lacked them, they change nothing. */
function unusedWeights({ architecture: { outline, config }, network, unused }: Loaded): Named<Tensor> {
  const { width } = outline;
  const zeros = (...shape: number[]) => ({ data: new Float32Array(sizeOf(checkShape(shape, outline.unused))), shape });
  if (!outline.unused || Object.keys(unused).length > 0) return unused;
  if (outline.unused.endsWith("mask_token")) {
    const { name } = network.store.weights.list.find(({ name }) => name.endsWith("cls_token"))!;
    return { [name.replace("cls_token", "mask_token")]: zeros(1, width) };
  }
  const rows = Number(config.pooler_output_size ?? width);
  const identity = zeros(rows, width);
  for (let at = 0; at < Math.min(rows, width); at++) identity.data[at * width + at] = 1;
  return { [`${outline.unused}.weight`]: identity, [`${outline.unused}.bias`]: zeros(rows) };
}

export async function exportFiles(loaded: Loaded): Promise<Files> {
  const { architecture, network, folders } = loaded;
  network.life.check();
  architecture.checkLayersKnown("exportFiles");
  const weights = { ...(await network.store.weights.read()), ...unusedWeights(loaded) };
  const write = (tensors: Named<Tensor>) => writeSafetensors(tensors, { format: "pt" }, true);

  const files: Files = Object.fromEntries([...loaded.files].map(([name, bytes]) => [name, bytes.slice()]));
  const config = architecture.outline.class ? transformersConfig(loaded) : timmConfig(loaded);
  files["config.json"] = new TextEncoder().encode(textOf(config, new TextDecoder().decode(files["config.json"])));
  for (const folder of folders) {
    const names = Object.keys(weights).filter((name) => name.startsWith(`${folder}.linear.`));
    const own = names.map((name) => [name.slice(folder.length + 1), weights[name]]);
    files[`${folder}/model.safetensors`] = write(Object.fromEntries(own));
    for (const name of names) delete weights[name];
  }
  files["model.safetensors"] = write(weights);
  return files;
}
