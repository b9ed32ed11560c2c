// A BERT classifier's head reads the first token, but a sentence model is trained to put a text's meaning in the mean
// of all its tokens, and a head that learns alone does far better on that. So the model gains one more layer, of the
// ordinary kind, whose weights are set to copy the mean into every token. It stays a BERT that any library can load.
import type { Files, Rlx, Tensor } from "rlx";

/** The mean is added to each token, and this much larger, so that it is all that the layer norm leaves. */
const GAIN = 100;

/** A square matrix with `value` on its diagonal. */
export function diagonal(size: number, value: number): Tensor {
  const data = new Float32Array(size * size);
  for (let i = 0; i < size; i++) data[i * size + i] = value;
  return { data, shape: [size, size] };
}

/**
 * Queries and keys of zero make the attention even, the values pass unchanged, and a feed-forward part of zero adds
 * nothing.
 */
function averagingWeight(name: string, { data, shape }: Tensor): Tensor {
  if (name === "attention.self.value.weight") return diagonal(shape[0], 1);
  if (name === "attention.output.dense.weight") return diagonal(shape[0], GAIN);
  return { data: new Float32Array(data.length).fill(name.endsWith("LayerNorm.weight") ? 1 : 0), shape };
}

/** Takes and gives a classifier's files. `layer` is what the new weights' names begin with. */
export function withAveraging(rlx: Rlx, files: Files): { files: Files; layer: string } {
  const config = JSON.parse(new TextDecoder().decode(files["config.json"])) as { num_hidden_layers: number };
  const { tensors, metadata } = rlx.readSafetensors(files["model.safetensors"]);
  const first = "bert.encoder.layer.0.";
  const layer = `bert.encoder.layer.${config.num_hidden_layers++}.`;
  for (const [name, tensor] of Object.entries(tensors)) {
    if (!name.startsWith(first)) continue;
    const part = name.slice(first.length);
    tensors[layer + part] = averagingWeight(part, tensor);
  }
  const changed = {
    "config.json": new TextEncoder().encode(JSON.stringify(config, null, 2)),
    "model.safetensors": rlx.writeSafetensors(tensors, metadata),
  };
  return { files: { ...files, ...changed }, layer };
}
