// Reserves the memory of a threaded build, and starts its workers. Their side is ./serve.ts.
import { nodeModule } from "./node.js";

const START_TIMEOUT_MS = 10_000;
/** In pages of 64 KiB. It must cover the module's stack and constants. */
const INITIAL_PAGES = 32;
/** 4, 2 and 1 GiB. Shared memory cannot move, so its maximum is reserved at once, and a phone may refuse that much. */
const MAXIMUM_PAGES = [65536, 32768, 16384];

interface NodeWorker {
  on(event: string, listener: () => void): void;
  postMessage(message: unknown): void;
  unref(): void;
  terminate(): void;
}

const nodeThreads = () =>
  globalThis.Worker
    ? undefined
    : nodeModule<{ Worker: new (url: URL, options: { execArgv: string[] }) => NodeWorker }>("worker_threads");

/** A memory that workers can share, if this page may have one and there is room for it. */
export function reserveSharedMemory(): WebAssembly.Memory | undefined {
  if (!globalThis.SharedArrayBuffer || !(globalThis.crossOriginIsolated || nodeThreads())) return undefined;
  for (const maximum of MAXIMUM_PAGES) {
    try {
      return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared: true });
    } catch {
      // A smaller one may fit.
    }
  }
  return undefined;
}

function spawn(relaxed: boolean, onReady: () => void, onError: () => void): Worker | NodeWorker {
  const node = nodeThreads();
  if (!node) {
    // Bundlers find a worker's script only when the whole expression is spelled out like this.
    const worker = relaxed
      ? new Worker(new URL("./rlx-worker.js", import.meta.url), { type: "module" })
      : new Worker(new URL("./rlx-worker-simd.js", import.meta.url), { type: "module" });
    worker.onmessage = onReady;
    worker.onerror = (event) => (event.preventDefault(), onError());
    return worker;
  }
  const here = import.meta.url;
  const worker = new node.Worker(new URL(relaxed ? "./rlx-worker.js" : "./rlx-worker-simd.js", here), { execArgv: [] });
  worker.on("message", onReady);
  worker.on("error", onError);
  worker.unref();
  return worker;
}

/** Gives how many started. They are numbered as they report, so that one which fails leaves no gap. */
export async function startWorkers(
  count: number,
  relaxed: boolean,
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
): Promise<number> {
  let started = 0;
  const startOne = () =>
    new Promise<void>((resolve) => {
      let worker: Worker | NodeWorker | undefined;
      const settle = () => resolve(clearTimeout(timer));
      const giveUp = () => (worker?.terminate(), (worker = undefined), settle());
      const timer = setTimeout(giveUp, START_TIMEOUT_MS);
      try {
        worker = spawn(relaxed, () => (worker?.postMessage(++started), settle()), giveUp);
        worker.postMessage({ module, memory });
      } catch {
        giveUp();
      }
    });
  await Promise.all(Array.from({ length: count }, startOne));
  return started;
}
