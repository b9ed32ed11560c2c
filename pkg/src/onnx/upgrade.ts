// Files that were saved from an imported model in the first release still load. That release kept small Constant nodes
// out of the weights, had one weight for those that the exporter merged, and trained the constants that normalise.
import type { Design } from "../model/design.js";
import { isState } from "../model/files.js";
import { sizeOf } from "../tensor.js";
import type { Tensor } from "../types.js";
import { numbersOfTensor } from "./elements.js";
import type { Prepared } from "./program.js";
import { SMALL_WEIGHT } from "./weights.js";

/** The weight that a tensor of the optimizer's is for. */
const weightOf = (state: string) => state.split(".").slice(2).join(".");

function smallConstants({ program, tensors, initialisers }: Prepared): Map<string, Tensor> {
  const constants = new Map<string, Tensor>();
  for (const [name, { shape, trained }] of program.weights) {
    if (!trained || initialisers.has(name) || sizeOf(shape) > SMALL_WEIGHT) continue;
    constants.set(name, { data: new Float32Array(numbersOfTensor(tensors.get(name)!)), shape });
  }
  return constants;
}

function upgrading(
  { weights }: Prepared["program"],
  constants: Map<string, Tensor>,
  copies: Map<string, string>,
  inFile: Set<string>,
): Design["upgrade"] {
  const added = [...constants.keys(), ...copies.keys()].filter((name) => weights.has(name));
  return (saved, state = []) => {
    // A file with any of them is a later one, and must have them all.
    if (added.some((name) => Object.hasOwn(saved, name))) return saved;
    const tensors = new Map(Object.entries(saved));
    for (const name of added) {
      const tensor = constants.get(name) ?? tensors.get(copies.get(name)!);
      if (tensor) tensors.set(name, tensor);
    }
    for (const original of copies.values()) if (!weights.has(original)) tensors.delete(original);
    for (const name of tensors.keys())
      if (isState(name) && weights.get(weightOf(name))?.trained === false) tensors.delete(name);
    for (const { name, shape } of state) {
      const isNew = copies.has(weightOf(name)) || !inFile.has(weightOf(name));
      if (isNew && !tensors.has(name)) tensors.set(name, { data: new Float32Array(sizeOf(shape)), shape });
    }
    return Object.fromEntries(tensors);
  };
}

/** The function holds nothing of the file's bytes. */
export function upgradeOf(prepared: Prepared): Design["upgrade"] {
  return upgrading(prepared.program, smallConstants(prepared), prepared.copies, prepared.initialisers);
}
