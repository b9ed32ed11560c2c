// The settings of a teaching.
import type { Backend } from "rlx";

export const ADAPTER = { rank: 8, alpha: 16, targets: "all-linear" } as const;
export const OPTIMIZER = { optimizer: "adamw", clipNorm: 1 } as const;

const PEAK_RATE = 1e-3;
const WARM_UP_SHARE = 0.1;
const MOST_WARM_UP_STEPS = 10;
const MOST_IN_BATCH = 4;
const TOKENS_IN_BATCH: Record<Backend, number> = { cpu: 512, webgpu: 1024, webgl: 1024 };
const EPOCHS = 3;
/** Very few examples get more epochs. */
const FEWEST_STEPS = 20;

/** `longest` is in tokens. */
export const batchSizeFor = (longest: number, backend: Backend) =>
  Math.max(1, Math.min(MOST_IN_BATCH, Math.floor(TOKENS_IN_BATCH[backend] / longest)));

export const epochsFor = (stepsPerEpoch: number) => Math.max(EPOCHS, Math.ceil(FEWEST_STEPS / stepsPerEpoch));

/** A short warm-up, then a straight line down to 0. A teaching that goes on from `firstStep` warms up again. */
export function schedule(steps: number, firstStep: number): (step: number) => number {
  const warmUp = Math.min(MOST_WARM_UP_STEPS, Math.ceil(WARM_UP_SHARE * steps));
  return (step) => PEAK_RATE * Math.min(1, (step + 1) / warmUp) * Math.max(0, 1 - (firstStep + step) / steps);
}
