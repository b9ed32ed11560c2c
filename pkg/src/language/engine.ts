// Drives the core's model, in token ids: keeps a GPU fed, and lets the event loop turn while the CPU works.
import type { Attached } from "../adapters/base.js";
import type { Lifetime } from "../core/lifetime.js";
import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import type { LanguageHandle, SessionHandle } from "../generated/relaxed.js";
import { withRoom } from "../graph/plan.js";
import { checkShape, fromWords, sizeOf } from "../tensor.js";
import type { Backend, Tensor } from "../types.js";
import type { Sampling } from "./sampling.js";

/** Reading a token back takes longer than computing it, so a GPU runs some steps ahead of the reads. */
const LEAST_AHEAD = 2;
const MOST_AHEAD = 8;
/** Steps that are queued cannot be called back, so they are kept to about this much work. */
const AHEAD_MS = 200;

/** Throws if the call must end. */
export type Check = () => void;

/** A promise that may never be awaited, whose failure the next wait on the device reports anyway. */
function quiet<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** The core takes 32 bits. Seeds that differ only above those still differ. */
const foldedSeed = (seed: number) => (seed ^ Math.imul(Math.floor(seed / 2 ** 32), 0x9e3779b1)) >>> 0;

export class Engine {
  readonly contextLength: number;
  readonly vocabulary: number;
  readonly #pacer = new Pacer();

  constructor(
    readonly life: Lifetime,
    readonly backend: Backend,
    private readonly session: SessionHandle,
    readonly handle: LanguageHandle,
  ) {
    this.contextLength = handle.context_length();
    this.vocabulary = handle.vocabulary();
  }

  /** Every wait goes through this, since the model may have been disposed by the time it ends. */
  async #wait<T>(pending: Promise<T> | T, check?: Check): Promise<T> {
    try {
      const result = await pending;
      await this.#pacer.pause();
      return result;
    } finally {
      this.#check(check);
    }
  }

  /** Comes directly before each use of a handle. */
  #check(check?: Check): void {
    check?.();
    this.life.check();
  }

  /** Comes before a prompt, which is then computed with the adapter's weights as they are now, or with none. */
  async use(adapter: Attached | undefined): Promise<void> {
    this.#check();
    if (!adapter) return this.handle.use_base();
    adapter.store.life.check();
    await this.#wait(withRoom(() => this.handle.use_adapter(adapter.handle, adapter.store.handle)));
  }

  /** Computes the part of a prompt that the cache does not hold. `onBlock` hears how many tokens are done. */
  async prefill(ids: number[], check: Check, onBlock: (done: number) => void): Promise<void> {
    this.#check(check);
    let left = this.handle.begin(Uint32Array.from(ids), true);
    let earlier: Promise<void> | undefined;
    onBlock(ids.length - left);
    while (left > 0) {
      this.#check(check);
      left = this.handle.prefill();
      // One block runs while the next is queued, so that a GPU never idles and an abort is still prompt.
      const latest = this.backend === "cpu" || left === 0 ? undefined : quiet(this.session.finish());
      await this.#wait(earlier, check);
      earlier = latest;
      onBlock(ids.length - left);
    }
  }

  /** After `prefill`. Hands up to `count` tokens to `take`, until that gives false. */
  async decode(count: number, sampling: Sampling, seed: number, check: Check, take: (id: number) => boolean) {
    const { temperature, topK, topP, minP, repetitionPenalty } = sampling;
    this.#check(check);
    const kept = topK < this.vocabulary ? topK : 0;
    this.handle.set_sampling(temperature, kept, topP, minP, repetitionPenalty, foldedSeed(seed));
    const queued: Promise<Uint32Array>[] = [];
    let ahead = this.backend === "cpu" ? 1 : LEAST_AHEAD;
    let firstAt = 0;
    for (let taken = 0; taken < count; taken++) {
      this.#check(check);
      while (queued.length < Math.min(ahead, count - taken)) queued.push(quiet(this.handle.next_token()));
      const [id] = await this.#wait(queued.shift()!, check);
      this.#check(check);
      this.handle.accept(id);
      if (!take(id)) return;
      // The first token's time is mostly the prompt's.
      if (taken === 0) firstAt = performance.now();
      else if (this.backend !== "cpu") {
        const stepMs = (performance.now() - firstAt) / taken;
        ahead = Math.min(Math.max(Math.floor(AHEAD_MS / stepMs), LEAST_AHEAD), MOST_AHEAD);
      }
    }
  }

  async logits(ids: number[]): Promise<Tensor> {
    const shape = checkShape([ids.length, this.vocabulary], "the logits' shape");
    let words: Uint32Array;
    try {
      words = new Uint32Array(sizeOf(shape));
    } catch (cause) {
      throw new RlxError("limit", `out of memory for the logits of ${ids.length} tokens`, { cause });
    }
    this.#check();
    this.handle.begin(Uint32Array.from(ids), false);
    for (let filled = 0; filled < words.length;) {
      this.#check();
      const rows = await this.#wait(this.handle.prefill_logits());
      words.set(rows, filled);
      filled += rows.length;
    }
    return fromWords(words, shape, false);
  }

  explain(): string {
    this.#check();
    return this.handle.explain();
  }
}
