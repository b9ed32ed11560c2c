// Progress, abort and one adapter throughout, for a call that works through many texts or pictures.
import type { Attached } from "../adapters/base.js";
import * as check from "../check.js";
import { Pacer } from "../core/pace.js";
import type { JobOptions } from "../types.js";
import { type Loaded, useAdapter } from "./load.js";

export class Job {
  readonly #pacer = new Pacer();
  readonly #options: JobOptions;
  readonly #adapter?: Attached;
  #done = 0;

  constructor(
    private readonly loaded: Loaded,
    { signal, onProgress }: JobOptions,
  ) {
    check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
    if (onProgress !== undefined) check.callback(onProgress, "onProgress");
    signal?.throwIfAborted();
    this.#options = { signal, onProgress };
    this.#adapter = loaded.architecture.adapter;
  }

  /** `queue` must queue its work before it returns. That has the adapter which was in use when the job began. */
  run<T>(queue: () => T): T {
    const current = this.loaded.architecture.adapter;
    this.#adapter?.store.life.check();
    useAdapter(this.loaded, this.#adapter);
    try {
      return queue();
    } finally {
      useAdapter(this.loaded, current);
    }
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
