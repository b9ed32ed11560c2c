import { RlxError } from "../errors.js";
import { watchArguments } from "../ignored.js";
import type { Network } from "../model/network.js";
import { Resource } from "../resource.js";
import type { ProfileRow } from "../types.js";
import { loadCheckpoint, saveCheckpoint } from "./checkpoint.js";
import { Examples } from "./examples.js";
import { fit } from "./fit.js";
import type { Batch, Batches, FitOptions, Metrics, TrainOptions } from "./options.js";
import { checkRate } from "./settings.js";
import { generated } from "./sources.js";
import { Stepper } from "./stepper.js";

/** A loss and an optimizer for one model. Weights, gradients and the optimizer's state stay on the device. */
export class Trainer extends Resource {
  readonly #stepper: Stepper;
  #fitting = false;

  /** @internal */
  constructor(network: Network, options: TrainOptions) {
    const stepper = new Stepper(network, options);
    super(stepper.life);
    this.#stepper = stepper;
  }

  /** The rate of the next update. It may be set between steps, to a number or a schedule, without a recompile. */
  get lr(): number {
    return this.#stepper.rateOf(this.#stepper.updates);
  }

  set lr(lr: TrainOptions["lr"]) {
    this.#stepper.lr = checkRate(lr);
  }

  #batch(x: Batch["x"], y: Batch["y"]): Examples {
    this.#stepper.life.check();
    return Examples.ofBatch(this.#stepper.network, { x, y }, "the batch");
  }

  /** Queues one step and resolves when there is room for the next. Reads nothing back. */
  async step(x: Batch["x"], y?: Batch["y"]): Promise<void> {
    const verdict = this.#stepper.step(this.#batch(x, y), false, (step) => step.launch());
    const room = this.#stepper.room();
    await (verdict ? Promise.all([verdict, room]) : room);
  }

  /** The latest step's loss, from before its update. */
  async loss(): Promise<number> {
    this.#stepper.life.check();
    if (!this.#stepper.hasLoss) throw new RlxError("argument", "there is no loss yet: take a step first");
    return this.#stepper.readLoss();
  }

  /**
   * Defaults: one epoch, and a Dataset in shuffled batches of 32. Gives one entry per epoch. `epoch` and `step` count
   * from 1, `step` across epochs up to `steps`. Yields to the event loop between steps, about once a frame. An abort
   * rejects with the signal's reason and keeps the weights so far.
   */
  async fit(data: Batch | Batches, options: FitOptions = {}): Promise<(Metrics & { validation?: Metrics })[]> {
    if (this.#fitting) throw new RlxError("argument", "this trainer's fit is still running: await it, or abort it");
    this.#fitting = true;
    try {
      return await fit(this.#stepper, data, options);
    } finally {
      this.#fitting = false;
    }
  }

  /** A function is called once, with an epoch of 1. */
  async evaluate(data: Batch | Batches): Promise<Metrics> {
    const { life, network, evaluator } = this.#stepper;
    life.check();
    if (typeof data === "function") return evaluator.evaluateBatches(generated(network, data, 1, "the data"));
    return evaluator.evaluate(Examples.ofDataset(network, data, "the data"));
  }

  /** Weights, optimizer state, step count, learning rate and random state: training resumes on any backend. */
  save(): Promise<Uint8Array> {
    return saveCheckpoint(this.#stepper);
  }

  /** Refuses a file that does not fit this model and optimizer, and then changes nothing. */
  async load(bytes: Uint8Array | ArrayBuffer): Promise<void> {
    loadCheckpoint(this.#stepper, bytes);
  }

  /** The kernels and buffers that a step on this batch compiles to, as text. */
  explain(x: Batch["x"], y?: Batch["y"]): string {
    return this.#stepper.bind(this.#batch(x, y)).explain();
  }

  /** Takes one real step, and gives the time of each kernel. */
  async profile(x: Batch["x"], y?: Batch["y"]): Promise<ProfileRow[]> {
    return this.#stepper.step(this.#batch(x, y), false, (step) => step.profile());
  }
}

watchArguments(Trainer.prototype, { step: 2, fit: 2, explain: 2, profile: 2 });
