// Compiled programs, and the cache that keeps one for each set of input shapes.
import type { PlanHandle } from "../generated/relaxed.js";
import { fromWords, wordsOf } from "../tensor.js";
import type { KernelTime, Tensor } from "../types.js";

/** Plans share their session's scratch memory, so each one more costs little. */
const MOST_PLANS = 32;

export class Plan {
  readonly #outputs: { shape: number[]; integer: boolean }[];

  /** `names` has one entry for each output. */
  constructor(
    readonly handle: PlanHandle,
    readonly names: string[] = [],
  ) {
    this.#outputs = names.map((_, at) => ({
      shape: [...handle.output_shape(at)],
      integer: handle.output_is_integer(at),
    }));
  }

  write(inputs: Tensor[]): this {
    inputs.forEach((input, at) => this.handle.write(at, wordsOf(input)));
    return this;
  }

  /** All the work is queued before this returns, so nothing that happens later can change the results. */
  run(inputs: Tensor[]): Promise<Tensor[]> {
    this.write(inputs).handle.run();
    const reads = this.#outputs.map(({ shape, integer }, at) =>
      this.handle.read(at).then((words) => fromWords(words, shape, integer)),
    );
    return Promise.all(reads);
  }

  async profile(inputs: Tensor[]): Promise<KernelTime[]> {
    const titles = this.write(inputs).handle.titles();
    const times = await this.handle.profile();
    return titles.map((kernel, at) => ({ kernel, ms: times[at] }));
  }
}

/** What decides which plan some inputs need. */
export const signature = (inputs: Tensor[]): string =>
  inputs.map(({ data, shape }) => (data instanceof Int32Array ? "i" : "f") + shape.join()).join();

/** Drops the plan that has gone longest without a use. */
export class PlanCache {
  readonly #plans = new Map<string, Plan>();

  get(key: string, compile: () => Plan): Plan {
    const plan = this.#plans.get(key) ?? compile();
    this.#plans.delete(key);
    this.#plans.set(key, plan);
    if (this.#plans.size > MOST_PLANS) this.drop(() => this.#plans.size > MOST_PLANS);
    return plan;
  }

  drop(unwanted: (plan: Plan) => boolean): void {
    for (const [key, plan] of this.#plans) {
      if (!unwanted(plan)) continue;
      this.#plans.delete(key);
      plan.handle.free();
    }
  }

  free(): void {
    this.drop(() => true);
  }
}
