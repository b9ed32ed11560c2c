// The worker's side of a training: the epochs that the user asked for, with their reports and checkpoints.
import type { Backend, Batch, Batches, Trainer } from "rlx";
import { NAMES } from "../shared/backends.js";
import type { Placement } from "../shared/engine.js";
import type { Progress } from "../shared/remote.js";

export interface Checkpoint {
  bytes: Uint8Array;
  epoch: number;
}
export type OnLoss = (step: number, steps: number, loss: number, isHeldOut?: boolean) => void | Promise<void>;

/** What a training needs besides its lesson. */
export interface Run {
  /** The end of the last epoch on a GPU. It is in ordinary memory, so it outlives a lost device. */
  checkpoint: Checkpoint | undefined;
  placement: Placement;
  onLoss: OnLoss;
  progress: Progress;
}

export interface Epochs {
  epochs: number;
  stepsPerEpoch: number;
  backend: Backend;
  data: Batch | Batches;
  /** For data that is not in batches already. */
  batchSize?: number;
  heldOut?: Batch | Batches;
}

export const ADAM = { loss: "crossEntropy", optimizer: "adam" } as const;
/** For a new head, before other layers learn. */
export const FIRST_EPOCHS = 30;

/** From the run's checkpoint, if it has one. */
export async function fitEpochs(trainer: Trainer, run: Run, plan: Epochs): Promise<void> {
  const { epochs, stepsPerEpoch, backend, data, batchSize, heldOut } = plan;
  if (run.checkpoint) await trainer.load(run.checkpoint.bytes);
  for (let epoch = run.checkpoint?.epoch ?? 0; epoch < epochs; epoch++) {
    await run.progress(`Epoch ${epoch + 1} of ${epochs}, on ${NAMES[backend]}…`, epoch / epochs);
    const report = (stepInEpoch: number, loss: number, isHeldOut = false) =>
      run.onLoss(epoch * stepsPerEpoch + stepInEpoch, epochs * stepsPerEpoch, loss, isHeldOut);
    await trainer.fit(typeof data === "function" ? () => data(epoch + 1) : data, {
      batchSize,
      onProgress: ({ step, loss }) => void report(step, loss),
    });
    await report(stepsPerEpoch, await trainer.loss());
    if (heldOut) await report(stepsPerEpoch, (await trainer.evaluate(heldOut)).loss, true);
    if (backend !== "cpu") run.checkpoint = { bytes: await trainer.save(), epoch: epoch + 1 };
  }
}
