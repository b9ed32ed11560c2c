// A trainer's checkpoint is the model's own file, with more tensors under "optimizer." and metadata under "rlx.".
// Version 2 is written only between two updates, and adds the gradients that have been accumulated.
import { RlxError } from "../errors.js";
import type { VariableHandle } from "../generated/relaxed.js";
import { isState, stageWeights } from "../model/files.js";
import { readSafetensors, writeSafetensors } from "../safetensors.js";
import { sizeOf } from "../tensor.js";
import type { Metadata, Named, Tensor } from "../types.js";
import type { Stepper } from "./stepper.js";

function withRandomState<T>({ network, life }: Stepper, use: (state: VariableHandle) => T): T {
  life.check();
  const state = network.store.session.random_state();
  try {
    return use(state);
  } finally {
    state.free();
  }
}

export async function saveCheckpoint(stepper: Stepper): Promise<Uint8Array> {
  const { network, optimizer, updates, pending, accumulate, seed } = stepper;
  // A schedule need have no rate for an update that never comes.
  const lr = stepper.rateOf(Math.max(updates - 1, 0));
  const [[random], weights, state, sums] = await Promise.all([
    withRandomState(stepper, (state) => state.read()),
    network.store.weights.read(),
    stepper.state.read(),
    pending > 0 ? stepper.gradientSums.read() : {},
  ]);
  const version = pending > 0 ? { checkpoint: 2, pending, accumulate } : { checkpoint: 1 };
  const notes = Object.entries({ ...version, optimizer, steps: updates, lr, seed, random });
  const metadata = Object.fromEntries(notes.map(([key, value]) => [`rlx.${key}`, String(value)]));
  return writeSafetensors({ ...weights, ...state, ...sums }, metadata, true);
}

const isCount = (value: number) => value >>> 0 === value;

/** The numbers of a checkpoint that this trainer can go on from. */
function readNotes(stepper: Stepper, metadata: Metadata) {
  const refuse = (reason: string) => new RlxError("format", `the checkpoint${reason}`);
  const number = (key: string, isSound: (value: number) => boolean) => {
    const value = Number(metadata[`rlx.${key}`] || NaN);
    if (!isSound(value)) throw refuse(`'s "rlx.${key}" is missing or damaged`);
    return value;
  };
  const { "rlx.checkpoint": version, "rlx.optimizer": optimizer } = metadata;
  if (version === undefined) {
    throw new RlxError("format", "the file is not a trainer's checkpoint; model.load reads plain weights");
  }
  if (version !== "1" && version !== "2") throw refuse(` has version ${version}, and this Rlx reads 1 and 2`);
  if (optimizer !== stepper.optimizer) {
    throw refuse(`'s optimizer is ${optimizer}, and this trainer's is ${stepper.optimizer}`);
  }
  const accumulate = version === "2" ? number("accumulate", isCount) : stepper.accumulate;
  if (accumulate !== stepper.accumulate) {
    throw refuse(` was saved between two updates, so its trainer needs accumulate: ${accumulate}`);
  }
  return {
    updates: number("steps", isCount),
    pending: version === "2" ? number("pending", (value) => isCount(value) && value > 0 && value < accumulate) : 0,
    random: number("random", isCount),
    lr: number("lr", (value) => value >= 0 && value < Infinity),
    seed: number("seed", Number.isInteger),
  };
}

function noGradients({ gradientSums }: Stepper): Named<Tensor> {
  const zeros = gradientSums.list.map(({ name, shape }) => [name, { data: new Float32Array(sizeOf(shape)), shape }]);
  return Object.fromEntries(zeros);
}

export function loadCheckpoint(stepper: Stepper, bytes: Uint8Array | ArrayBuffer): void {
  const { tensors: saved, metadata } = readSafetensors(bytes);
  const { updates, pending, random, lr, seed } = readNotes(stepper, metadata);
  const { state, gradientSums } = stepper;
  const { weights } = stepper.network.store;
  const tensors = stepper.network.design.upgrade?.(saved, state.list) ?? saved;
  const commits = [
    stageWeights(weights, tensors),
    state.stageFile(tensors),
    gradientSums.stageFile(pending > 0 ? tensors : noGradients(stepper)),
  ];
  const isKept = (name: string) => [weights, state, gradientSums].some((kept) => kept.find(name));
  const unused = Object.keys(tensors).find((name) => isState(name) && !isKept(name));
  if (unused !== undefined) {
    throw new RlxError("format", `the checkpoint has "${unused}", which this trainer does not keep`);
  }

  for (const commit of commits) commit();
  withRandomState(stepper, (state) => state.write(Uint32Array.of(random)));
  Object.assign(stepper, { updates, pending, seed, hasLoss: false });
  if (typeof stepper.lr === "number") stepper.lr = lr;
}
