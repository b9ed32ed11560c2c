import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { Resource } from "../resource.js";
import type { KernelTime, Tensor, TensorLike } from "../types.js";
import { loadCheckpoint, saveCheckpoint } from "./checkpoint.js";
import { fit } from "./fit.js";
import type { Network } from "./network.js";
import type { Dataset, FitOptions, Metrics, TrainOptions } from "./options.js";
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

  /** May change between steps, without a recompile. */
  get lr(): number {
    return this.#stepper.lr;
  }

  set lr(lr: number) {
    this.#stepper.lr = check.amount(lr, "lr");
  }

  #inputs(x: TensorLike, y: TensorLike): Tensor[] {
    return this.#stepper.inputs(this.#stepper.checkExamples({ x, y }, "the batch"));
  }

  /** Queues one step and resolves when there is room for the next. Reads nothing back. */
  async step(x: TensorLike, y: TensorLike): Promise<void> {
    this.#stepper.step(this.#inputs(x, y), false, (plan) => plan.handle.run());
    await this.#stepper.room();
  }

  /** The latest step's loss, from before its update. */
  async loss(): Promise<number> {
    this.#stepper.life.check();
    if (!this.#stepper.hasLoss) throw new RlxError("argument", "there is no loss yet: take a step first");
    return this.#stepper.read("loss");
  }

  /**
   * Defaults: one epoch, batch 32, shuffled. Gives one entry per epoch. `epoch` and `step` count from 1, `step`
   * across epochs up to `steps`. Yields to the event loop between steps, about once a frame. An abort rejects
   * with the signal's reason and keeps the weights so far.
   */
  async fit(data: Dataset, options: FitOptions = {}): Promise<(Metrics & { validation?: Metrics })[]> {
    if (this.#fitting) throw new RlxError("argument", "this trainer's fit is still running: await it, or abort it");
    this.#fitting = true;
    try {
      return await fit(this.#stepper, data, options);
    } finally {
      this.#fitting = false;
    }
  }

  async evaluate(data: Dataset): Promise<Metrics> {
    return this.#stepper.evaluate(this.#stepper.checkExamples(data));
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
  explain(x: TensorLike, y: TensorLike): string {
    return this.#stepper.plan(this.#inputs(x, y)).handle.explain();
  }

  /** Takes one real step, and gives the time of each kernel. */
  async profile(x: TensorLike, y: TensorLike): Promise<KernelTime[]> {
    return this.#stepper.step(this.#inputs(x, y), false, (plan) => plan.profile([]));
  }
}
