// Measures a model on data, in evaluation mode.
import type { Lifetime } from "../core/lifetime.js";
import { Pacer } from "../core/pace.js";
import { type Invocation, TracedFunction } from "../graph/function.js";
import type { Network } from "../model/network.js";
import type { Tensor } from "../types.js";
import type { Examples } from "./examples.js";
import { type Mode, type Objective, type Totals, sumTotals } from "./objective.js";
import type { Metrics } from "./options.js";

const WHOLE_ELEMENTS = 1 << 24;

export class Evaluator {
  readonly #tally: TracedFunction<Mode>;

  constructor(
    private readonly network: Network,
    private readonly objective: Objective,
    life: Lifetime,
  ) {
    this.#tally = new TracedFunction(network.store, life, {
      build: (trace, values, mode) => objective.measure(trace, values, mode).tally(),
    });
  }

  #bind(piece: Examples): Invocation {
    return this.#tally.bind(piece.feeds(), this.objective.modeFor(piece, false));
  }

  #pieceRows({ x, y, count }: Examples): number {
    const { pieces } = this.network;
    // A custom loss need not be a mean over the examples, so it gets all of them at once where they fit.
    const isWhole = this.objective.isCustom && count * pieces.largest(x) <= WHOLE_ELEMENTS;
    return isWhole ? count : pieces.rows(x, y);
  }

  /** Refuses what `evaluate` would, and runs nothing. */
  rehearse(examples: Examples, name: string): void {
    examples.rehearse(this.#pieceRows(examples), (piece) => this.#bind(piece), name);
  }

  /** All its work is queued before it returns. */
  async #totals(examples: Examples): Promise<Totals> {
    const rows = this.#pieceRows(examples);
    const measure = async (at: number): Promise<Totals> => {
      const { data } = (await this.#bind(examples.slice(at * rows, rows)).run()) as Tensor;
      const [loss, weight, rightAnswers, answers] = data;
      return [loss * weight, weight, rightAnswers, answers];
    };
    const length = Math.ceil(examples.count / rows);
    return sumTotals(await Promise.all(Array.from({ length }, (_, at) => measure(at))));
  }

  /** With the weights as they are at the call. */
  async evaluate(examples: Examples): Promise<Metrics> {
    return this.objective.metrics(await this.#totals(examples));
  }

  async evaluateBatches(batches: AsyncIterable<Examples>, signal?: AbortSignal): Promise<Metrics> {
    const pacer = new Pacer();
    let totals: Totals = [0, 0, 0, 0];
    let running = Promise.resolve(totals);
    for await (const batch of batches) {
      signal?.throwIfAborted();
      // The device works on this batch while the one before is read, and while the next is made.
      const earlier = running;
      running = this.#totals(batch);
      running.catch(() => {});
      totals = sumTotals([totals, await earlier]);
      await pacer.pause();
    }
    return this.objective.metrics(sumTotals([totals, await running]));
  }
}
