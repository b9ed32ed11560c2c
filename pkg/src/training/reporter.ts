// Follows a run of `fit` without holding it up: readings are asked for about once a frame, and used when they come.
import { RlxError } from "../errors.js";
import type { Totals } from "./objective.js";
import type { FitOptions, Metrics } from "./options.js";
import type { Stepper } from "./stepper.js";

export type History = (Metrics & { validation?: Metrics })[];

/** How far a run has come. */
export interface Position {
  epoch: number;
  step: number;
  steps: number;
  samples: number;
}

interface Reading extends Position {
  endsEpoch: boolean;
  values: Promise<[loss: number, totals: Totals, validation: Metrics | undefined]>;
  isSettled: boolean;
}

const MOST_READINGS = 4;

export class Reporter {
  readonly history: History = [];
  readonly #readings: Reading[] = [];
  readonly #started = performance.now();
  #reportedStep = 0;

  constructor(
    private readonly stepper: Stepper,
    private readonly options: FitOptions,
  ) {}

  get isIdle(): boolean {
    return this.#readings.length === 0;
  }

  /** Asks for the loss and the totals as they are now. */
  take(position: Position, endsEpoch = false, validation?: Promise<Metrics>): void {
    const values = Promise.all([this.stepper.readLoss(), this.stepper.readTotals(), validation]);
    const reading = { ...position, endsEpoch, values, isSettled: false };
    const settle = () => (reading.isSettled = true);
    values.then(settle, settle);
    this.#readings.push(reading);
  }

  /** Reports the readings that have come, and waits only if there are too many. */
  async reportReady(): Promise<void> {
    const readings = this.#readings;
    while (readings[0]?.isSettled || readings.length > MOST_READINGS) await this.#report(readings.shift()!);
  }

  async reportAll(): Promise<void> {
    while (!this.isIdle) await this.#report(this.#readings.shift()!);
  }

  async #report({ epoch, step, steps, samples, endsEpoch, values }: Reading): Promise<void> {
    const [loss, totals, validation] = await values;
    const [weightedLoss] = totals;
    if (!Number.isFinite(weightedLoss)) {
      const place = steps === Infinity ? `step ${step}` : `step ${step} of ${steps}`;
      const advice = "try a lower lr or clipNorm, and check the data for NaN";
      throw new RlxError("diverged", `the loss had become ${weightedLoss} by ${place}: ${advice}`);
    }
    if (endsEpoch) this.history.push({ ...this.stepper.objective.metrics(totals), ...(validation && { validation }) });
    if (step > this.#reportedStep) {
      this.#reportedStep = step;
      const seconds = Math.max(performance.now() - this.#started, 0.001) / 1000;
      this.options.onProgress?.({ epoch, step, steps, loss, samplesPerSec: samples / seconds });
    }
    this.options.signal?.throwIfAborted();
  }
}
