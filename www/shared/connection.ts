// A page's calls to its worker. A worker in a long computation cannot hear a message, so Stop ends the worker, and the
// next call starts another. A worker must therefore hold nothing that its page cannot give it again.
import { isAbort, proxy, wrap } from "./remote.js";
import { unlessStopped } from "./stop.js";

/** A worker's methods, as its page calls them. An argument that is a function is called back on the page. */
export type Calls<Api> = {
  [Name in keyof Api]: Api[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};
type Callback = (...values: unknown[]) => unknown;
type Methods = Record<string, (...args: unknown[]) => Promise<unknown>>;

/** One worker, from its start to its end. */
class Connection {
  ended = false;
  readonly #worker: Worker;
  readonly #methods: Methods;
  /** How to fail each call that has no answer yet. */
  readonly #waiting = new Set<(reason: unknown) => void>();

  constructor(page: string) {
    this.#worker = new Worker(new URL(`${page}-worker.js`, import.meta.url), { type: "module" });
    this.#methods = wrap(this.#worker) as unknown as Methods;
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.end(new Error(`The page's worker failed: ${event.message ?? "its script did not load"}.`));
    };
  }

  call(method: string, args: unknown[]): Promise<unknown> {
    const remote = this.#methods[method];
    return new Promise((resolve, reject) => {
      // A report that arrives after the call's end would overwrite what the page has said since.
      const whileWaiting = (callback: Callback) =>
        proxy((...values: unknown[]) => (this.#waiting.has(reject) ? callback(...values) : undefined));
      this.#waiting.add(reject);
      remote(...args.map((arg) => (typeof arg === "function" ? whileWaiting(arg as Callback) : arg)))
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject));
    });
  }

  end(reason: unknown): void {
    this.ended = true;
    this.#worker.terminate();
    for (const reject of this.#waiting) reject(reason);
    this.#waiting.clear();
  }
}

let connection: Connection | undefined;

/** Calls that have no answer yet fail with an AbortError. */
export const endWorker = () => connection?.end(new DOMException("The worker was ended.", "AbortError"));

/** A worker that takes longer than this to halt is ended after all. */
const HALT_MS = 1500;

async function haltWorker(method: string): Promise<void> {
  if (!connection || connection.ended) return;
  const timer = setTimeout(endWorker, HALT_MS);
  await connection.call(method, []).catch(endWorker);
  clearTimeout(timer);
}

/**
 * `restore` gives each new worker what the page has kept for it. It makes at most one call, which arrives before any
 * other, to a method that takes effect at once.
 *
 * `halt` names a method that stops the worker's work. Stop tries that first, so that a loaded model is kept.
 */
export function connect<Api>(page: string, restore?: () => unknown, halt?: keyof Api & string): Calls<Api> {
  function send(method: string, args: unknown[]): Promise<unknown> {
    if (connection && !connection.ended) return connection.call(method, args);
    connection = new Connection(page);
    return Promise.all([restore?.(), connection.call(method, args)]).then(([, answer]) => answer);
  }

  async function call(method: string, args: unknown[]): Promise<unknown> {
    try {
      return await unlessStopped(() => send(method, args));
    } catch (error) {
      if (isAbort(error)) await (halt ? haltWorker(halt) : endWorker());
      throw error;
    }
  }

  const methodNamed = (_: object, method: string) => {
    return (...args: unknown[]) => call(method, args);
  };
  return new Proxy({}, { get: methodNamed }) as Calls<Api>;
}
