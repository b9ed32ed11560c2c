// Matches the tensors of a file with a model's weights.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Weights } from "../graph/weights.js";
import { isInteger } from "../tensor.js";
import type { Named, Tensor } from "../types.js";

/** Whether a tensor belongs to the optimizer, in a trainer's checkpoint. */
export const isState = (name: string): boolean => name.startsWith("optimizer.");

/**
 * Checks a file's weights, and gives the function that sets them. A weight that the model lacks means that the file is
 * another model's. Integers are counters and tables, which PyTorch saves beside its weights.
 */
export function stageWeights(weights: Weights, tensors: Named<Tensor>): () => void {
  const commit = weights.stageFile(tensors);
  const unknown = Object.keys(tensors).find(
    (name) => !weights.find(name) && !isState(name) && !isInteger(tensors[name]),
  );
  if (unknown !== undefined)
    throw new RlxError("format", `the file has the tensor "${unknown}", which the model lacks`);
  return commit;
}

/** Like `stageWeights`, for the weights that the file and the model have in common. */
export function stageCommonWeights(weights: Weights, tensors: Named<Tensor>): () => void {
  const common = Object.entries(tensors).filter(([name]) => weights.find(name));
  if (common.length > 0) return weights.stage(Object.fromEntries(common));
  const names = `its first is ${check.show(Object.keys(tensors)[0])}, and the model's is ${check.show(weights.list[0]?.name)}`;
  throw new RlxError("format", `no tensor of the file is a weight of the model: ${names}; see the option rename`);
}

export function renamed(tensors: Named<Tensor>, rename: (name: string) => string): Named<Tensor> {
  const oldNames = new Map<string, string>();
  for (const name of Object.keys(tensors)) {
    const newName = check.text(rename(name), `what rename gives for "${name}"`);
    if (oldNames.has(newName)) {
      throw new RlxError("argument", `rename gives "${newName}" for both "${oldNames.get(newName)}" and "${name}"`);
    }
    oldNames.set(newName, name);
  }
  return Object.fromEntries([...oldNames].map(([newName, name]) => [newName, tensors[name]]));
}

/** With each tied tensor under those of its names that are weights. `rename` has been applied to `tensors`. */
export function withTies(
  tensors: Named<Tensor>,
  ties: [alias: string, stored: string][],
  rename: (name: string) => string,
  weights: Weights,
): Named<Tensor> {
  // Metadata that only looks like a tie is not put to `rename` without need.
  if (weights.list.every(({ name }) => Object.hasOwn(tensors, name))) return tensors;
  const all = new Map(Object.entries(tensors));
  for (const [alias, stored] of ties.map((names) => names.map((name) => rename(name)))) {
    if (!weights.find(alias) || Object.hasOwn(tensors, alias)) continue;
    all.set(alias, tensors[stored]);
    if (!weights.find(stored)) all.delete(stored);
  }
  return Object.fromEntries(all);
}
