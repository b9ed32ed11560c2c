// Compiled programs, and the cache that keeps one for each set of input shapes.
import { RlxError } from "../errors.js";
import type { PlanHandle, SessionHandle } from "../generated/relaxed.js";
import type { DType, Some } from "../types.js";
import type { Stored } from "./feed.js";

/** Plans share their session's scratch memory, so each one more costs little. */
const MOST_PLANS = 32;
/** But a plan may have constants or hoisted values of its own. Beside the largest plan's, a cache keeps this much. */
const MOST_PRIVATE_BYTES = 16 * 2 ** 20;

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
  /** Of the stores whose weights it uses. The stores themselves would never be collected. */
  sessions: SessionHandle[];
}

const caches = new Set<PlanCache>();

/** Frees the plans that use a disposed variable or weight, which would otherwise hold on to its memory. */
export function dropStalePlans(): void {
  for (const cache of caches) cache.drop((plan) => plan.handle.is_stale());
}

/** For a model whose graph has changed. */
export function dropPlansOf(session: SessionHandle): void {
  for (const cache of caches) cache.drop((plan) => plan.sessions.includes(session));
}

/** If `make` runs out of memory, drops every cached plan and calls it again. */
export function withRoom<T>(make: () => T): T {
  try {
    return make();
  } catch (error) {
    const isShortage = error instanceof RlxError && error.code === "limit" && error.message.includes("out of memory");
    if (!isShortage || ![...caches].some((cache) => cache.size > 0)) throw error;
    for (const cache of caches) cache.drop(() => true);
    return make();
  }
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
    const plan = known ?? withRoom(compile);
    this.#latestKey = key;
    this.#plans.delete(key);
    this.#plans.set(key, plan);
    if (!known) this.drop((old) => old !== plan && this.#isOverfull(old));
    return plan;
  }

  get size(): number {
    return this.#plans.size;
  }

  /** Whether there are too many plans, or too many bytes of which `plan` has some. */
  #isOverfull(plan: Plan): boolean {
    if (this.size > MOST_PLANS) return true;
    if (plan.handle.private_bytes() === 0) return false;
    const bytes = [...this.#plans.values()].map(({ handle }) => handle.private_bytes());
    return bytes.reduce((sum, each) => sum + each) - Math.max(...bytes) > MOST_PRIVATE_BYTES;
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
