// Progress and abort, for a call that works through many texts or pictures.
import * as check from "../check.js";
import { Pacer } from "../core/pace.js";
import type { JobOptions } from "../types.js";

export class Job {
  readonly #pacer = new Pacer();
  readonly #options: JobOptions;
  #done = 0;

  constructor({ signal, onProgress }: JobOptions) {
    check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
    if (onProgress !== undefined) check.callback(onProgress, "onProgress");
    signal?.throwIfAborted();
    this.#options = { signal, onProgress };
  }

  /** Lets the event loop turn if that is due, and fails if the caller has aborted. */
  async pause(): Promise<void> {
    await this.#pacer.pause();
    this.#options.signal?.throwIfAborted();
  }

  async map<Item, Result>(items: Item[], make: (item: Item) => Result): Promise<Result[]> {
    const results: Result[] = [];
    for (const item of items) {
      results.push(make(item));
      await this.pause();
    }
    return results;
  }

  report(finished: number, total: number): void {
    this.#done += finished;
    this.#options.onProgress?.({ done: this.#done, total });
  }
}
