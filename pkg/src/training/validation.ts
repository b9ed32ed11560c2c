// What `fit` does with its validation data: checks it first, measures it each epoch, and keeps the best weights.
import { type Checked, isStored, readStored } from "../graph/feed.js";
import type { Given } from "../tensor.js";
import type { Named, Tensor } from "../types.js";
import type { Examples } from "./examples.js";
import type { Batches, Metrics } from "./options.js";
import { checkIntact, generated } from "./sources.js";
import type { Stepper } from "./stepper.js";

const NAME = "validation";

async function copyOf(tensor: Checked): Promise<Given> {
  return isStored(tensor) ? readStored(tensor) : { data: tensor.data.slice(), shape: tensor.shape };
}

async function* startingWith(first: Examples, rest: AsyncGenerator<Examples>): AsyncGenerator<Examples> {
  yield first;
  yield* rest;
}

export class Validator {
  /** The first epoch's generator, whose first batch has been looked at. */
  #opened: { first?: Examples; rest: AsyncGenerator<Examples> } | undefined;

  constructor(
    private readonly stepper: Stepper,
    private readonly source: Examples | Batches,
  ) {}

  /** Whether `measure` queues all its work at the call, so that training may go on at once. */
  get isImmediate(): boolean {
    return typeof this.source !== "function";
  }

  /** Refuses bad data before any weight changes. Of a generator, only the first batch can be seen. */
  async rehearse(): Promise<void> {
    const { source, stepper } = this;
    if (typeof source !== "function") return stepper.evaluator.rehearse(source, NAME);
    const rest = generated(stepper.network, source, 1, NAME);
    this.#opened = { rest };
    const first = (await rest.next()).value as Examples;
    stepper.evaluator.rehearse(first, NAME);
    // A copy, since the training batches may be made in the same arrays or Variables.
    const copies = new Map(
      await Promise.all(first.tensors.map(async (tensor) => [tensor, await copyOf(tensor)] as const)),
    );
    this.#opened.first = first.map((tensor) => copies.get(tensor)!);
  }

  async measure(epoch: number, signal?: AbortSignal): Promise<Metrics> {
    const { source, stepper } = this;
    if (typeof source !== "function") {
      checkIntact(source);
      return stepper.evaluator.evaluate(source);
    }
    const opened = epoch === 1 ? this.#opened : undefined;
    const batches = opened ? startingWith(opened.first!, opened.rest) : generated(stepper.network, source, epoch, NAME);
    return stepper.evaluator.evaluateBatches(batches, signal);
  }

  async close(): Promise<void> {
    await this.#opened?.rest.return(undefined);
  }
}

export class EarlyStopping {
  #bestLoss = Infinity;
  #bestWeights: Named<Tensor> = {};
  #epochsSinceBest = 0;

  constructor(
    private readonly stepper: Stepper,
    private readonly patience: number,
  ) {}

  /** Notes an epoch's validation loss, and says whether to stop. */
  async isDone(loss: number): Promise<boolean> {
    if (!(loss < this.#bestLoss)) return ++this.#epochsSinceBest >= this.patience;
    this.#bestLoss = loss;
    this.#epochsSinceBest = 0;
    this.#bestWeights = await this.stepper.network.store.weights.read(this.stepper.changing);
    return false;
  }

  restore(): void {
    this.stepper.network.store.weights.stage(this.#bestWeights)();
  }
}
