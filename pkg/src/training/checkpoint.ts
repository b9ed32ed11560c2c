// A trainer's checkpoint is the model's own file, with more tensors under "optimizer." and metadata under "rlx.".
import { RlxError } from "../errors.js";
import type { VariableHandle } from "../generated/relaxed.js";
import { readSafetensors, writeSafetensors } from "../safetensors.js";
import { isInteger } from "../tensor.js";
import type { Tensor } from "../types.js";
import type { Stepper } from "./stepper.js";
import type { Weights } from "./weights.js";

const VERSION = "1";
const isState = (name: string) => name.startsWith("optimizer.");

/**
 * Checks a file's weights, and gives the function that sets them. A weight that the model lacks means that the file is
 * another model's. Integers are counters and tables, which PyTorch saves beside its weights.
 */
export function stageWeights(weights: Weights, tensors: Record<string, Tensor>): () => void {
  const commit = weights.stageFile(tensors);
  const unknown = Object.keys(tensors).find(
    (name) => !weights.find(name) && !isState(name) && !isInteger(tensors[name]),
  );
  if (unknown !== undefined)
    throw new RlxError("format", `the file has the tensor "${unknown}", which the model lacks`);
  return commit;
}

function withRandomState<T>({ network, life }: Stepper, use: (state: VariableHandle) => T): T {
  life.check();
  const state = network.session.random_state();
  try {
    return use(state);
  } finally {
    state.free();
  }
}

export async function saveCheckpoint(stepper: Stepper): Promise<Uint8Array> {
  const { network, optimizer, steps, lr, seed } = stepper;
  const reading = withRandomState(stepper, (state) => state.read());
  const [[random], weights, state] = await Promise.all([reading, network.weights.read(), stepper.state.read()]);
  const notes = Object.entries({ checkpoint: VERSION, optimizer, steps, lr, seed, random });
  const metadata = Object.fromEntries(notes.map(([key, value]) => [`rlx.${key}`, String(value)]));
  return writeSafetensors({ ...weights, ...state }, metadata, true);
}

export function loadCheckpoint(stepper: Stepper, bytes: Uint8Array | ArrayBuffer): void {
  const { tensors, metadata } = readSafetensors(bytes);
  const [version, optimizer] = [metadata["rlx.checkpoint"], metadata["rlx.optimizer"]];
  if (version === undefined)
    throw new RlxError("format", "the file is not a trainer's checkpoint; model.load reads plain weights");
  if (version !== VERSION)
    throw new RlxError("format", `the checkpoint has version ${version}, and this Rlx reads ${VERSION}`);
  if (optimizer !== stepper.optimizer) {
    throw new RlxError(
      "format",
      `the checkpoint's optimizer is ${optimizer}, and this trainer's is ${stepper.optimizer}`,
    );
  }
  const number = (key: string, sound: (value: number) => boolean) => {
    const value = Number(metadata[`rlx.${key}`] || NaN);
    if (!sound(value)) throw new RlxError("format", `the checkpoint's "rlx.${key}" is missing or damaged`);
    return value;
  };
  const [steps, random] = ["steps", "random"].map((key) => number(key, (value) => value >>> 0 === value));
  const [lr, seed] = [number("lr", (value) => value >= 0 && value < Infinity), number("seed", Number.isInteger)];
  const commits = [stageWeights(stepper.network.weights, tensors), stepper.state.stageFile(tensors)];
  const unused = Object.keys(tensors).find(
    (name) => isState(name) && !stepper.state.find(name) && !stepper.network.weights.find(name),
  );
  if (unused !== undefined)
    throw new RlxError("format", `the checkpoint has "${unused}", which this trainer does not keep`);

  for (const commit of commits) commit();
  withRandomState(stepper, (state) => state.write(Uint32Array.of(random)));
  Object.assign(stepper, { steps, lr, seed, hasLoss: false });
}
