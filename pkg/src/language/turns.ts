// A model has one cache, so overlapping calls run one at a time, in the order in which they were made.

function unlessAborted(waiting: Promise<void>, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal!.reason);
    signal?.addEventListener("abort", abort, { once: true });
    void waiting.then(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    });
  });
}

export class Turns {
  #last = Promise.resolve();

  /** Takes a place in the queue at once. `call` may prepare first, and awaits `myTurn` before it uses the model. */
  async take<T>(call: (myTurn: (signal?: AbortSignal) => Promise<void>) => Promise<T>): Promise<T> {
    const earlier = this.#last;
    let leave!: () => void;
    const left = new Promise<void>((resolve) => (leave = resolve));
    // A call that leaves the queue early must not let the next one overtake those before it.
    this.#last = earlier.then(() => left);
    try {
      return await call((signal) => unlessAborted(earlier, signal));
    } finally {
      leave();
    }
  }
}
