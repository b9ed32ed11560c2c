// Follows a run of `fit` without holding it up: readings are asked for about once a frame, and used when they come.
import { RlxError } from "../errors.js";
import { type Totals, sumTotals } from "./objective.js";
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

/** What a reading is for. One of a "part" of an epoch takes the totals off the device. */
type Purpose = "progress" | "part" | "epoch";

interface Reading extends Position {
  purpose: Purpose;
  values: Promise<[loss: number, totals: Totals, validation: Metrics | undefined]>;
  isSettled: boolean;
}

const MOST_READINGS = 4;

export class Reporter {
  readonly history: History = [];
  readonly #readings: Reading[] = [];
  readonly #started = performance.now();
  #reportedStep = 0;
  /** Of the epoch so far. */
  readonly #parts: Totals[] = [];

  constructor(
    private readonly stepper: Stepper,
    private readonly options: FitOptions,
  ) {}

  get isIdle(): boolean {
    return this.#readings.length === 0;
  }

  /** Asks for the loss and the totals as they are now. */
  take(position: Position, purpose: Purpose, validation?: Promise<Metrics>): void {
    const values = Promise.all([this.stepper.readLoss(), this.stepper.readTotals(), validation]);
    if (purpose === "part") this.stepper.clearTotals();
    const reading = { ...position, purpose, values, isSettled: false };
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

  async #report({ epoch, step, steps, samples, purpose, values }: Reading): Promise<void> {
    const [loss, totals, validation] = await values;
    const [weightedLoss] = totals;
    if (!Number.isFinite(weightedLoss)) {
      const place = steps === Infinity ? `step ${step}` : `step ${step} of ${steps}`;
      const advice = "try a lower lr or clipNorm, and check the data for NaN";
      throw new RlxError("diverged", `the loss had become ${weightedLoss} by ${place}: ${advice}`);
    }
    if (purpose !== "progress") this.#parts.push(totals);
    if (purpose === "epoch") {
      const metrics = this.stepper.objective.metrics(sumTotals(this.#parts.splice(0)));
      this.history.push(validation ? { ...metrics, validation } : metrics);
    }
    if (step > this.#reportedStep) {
      this.#reportedStep = step;
      const seconds = Math.max(performance.now() - this.#started, 0.001) / 1000;
      this.options.onProgress?.({ epoch, step, steps, loss, samplesPerSec: samples / seconds });
    }
    this.options.signal?.throwIfAborted();
  }
}
