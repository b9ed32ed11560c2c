// Keeps long jobs from holding the event loop, and from running far ahead of a GPU.

const FRAME_MS = 16;

/** Unlike a timer, a message is not delayed in a hidden tab. */
function nextTask(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

export class Pacer {
  #last = performance.now();

  /** Whether a frame has passed since the last pause. */
  get due(): boolean {
    return performance.now() - this.#last >= FRAME_MS;
  }

  /** Lets the event loop turn, if that is due. */
  async pause(): Promise<void> {
    if (!this.due) return;
    await nextTask();
    this.#last = performance.now();
  }
}

const MOST_QUEUED = 64;
/** A queued batch waits in staging memory, so a window also ends once it has uploaded this much. */
const MOST_BYTES = 32 * 2 ** 20;

/** Lets two windows of steps be queued, so that the device never idles. A window grows until it takes about a frame. */
export class Backlog {
  #queued = 0;
  #bytes = 0;
  #fence: Promise<void> | undefined;

  constructor(
    private readonly finish: () => Promise<void>,
    private window: number,
  ) {}

  /** Counts a step that uploaded so many bytes, and resolves when there is room for the next. */
  async add(bytes: number): Promise<void> {
    this.#queued += 1;
    this.#bytes += bytes;
    if (this.#queued < this.window && this.#bytes < MOST_BYTES) return;
    const [previous, started] = [this.#fence, performance.now()];
    this.#queued = 0;
    this.#bytes = 0;
    this.#fence = this.finish();
    // The next call reports a failure, and there may be no next call.
    this.#fence.catch(() => {});
    if (!previous) return;
    await previous;
    const waited = performance.now() - started;
    if (waited < FRAME_MS) this.window = Math.min(this.window * 2, MOST_QUEUED);
    if (waited > 4 * FRAME_MS) this.window = Math.ceil(this.window / 2);
  }
}
