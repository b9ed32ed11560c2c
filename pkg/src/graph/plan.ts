// Compiled programs, and the cache that keeps one for each set of input shapes.
import type { PlanHandle } from "../generated/relaxed.js";
import type { DType, Some } from "../types.js";
import type { Stored } from "./feed.js";

/** Plans share their session's scratch memory, so each one more costs little. */
const MOST_PLANS = 32;

export interface Output {
  /** Its place among the plan's outputs. */
  at: number;
  shape: number[];
  dtype: DType;
}

export interface Plan {
  handle: PlanHandle;
  outputs: Some<Output>;
  /** As in its Trace. */
  awaited: Stored[];
}

const caches = new Set<PlanCache>();

/** Frees the plans that use a disposed variable or weight, which would otherwise hold on to its memory. */
export function dropStalePlans(): void {
  for (const cache of caches) cache.drop((plan) => plan.handle.is_stale());
}

/** Drops the plan that has gone longest without a use. */
export class PlanCache {
  readonly #plans = new Map<string, Plan>();
  #latestKey: string | undefined;

  constructor() {
    caches.add(this);
  }

  get(key: string, compile: () => Plan): Plan {
    const known = this.#plans.get(key);
    if (known && key === this.#latestKey) return known;
    const plan = known ?? compile();
    this.#latestKey = key;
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
    caches.delete(this);
  }
}
