// Starts the workers of the threaded build. Their side is ../worker.ts.
import { nodeModule } from "./node.js";

const START_TIMEOUT_MS = 10_000;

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

export const canShareMemory = (): boolean => Boolean(globalThis.crossOriginIsolated || nodeThreads());

function spawn(onReady: () => void, onError: () => void): Worker | NodeWorker {
  const node = nodeThreads();
  if (!node) {
    const worker = new Worker(new URL("./rlx-worker.js", import.meta.url), { type: "module" });
    worker.onmessage = onReady;
    worker.onerror = (event) => (event.preventDefault(), onError());
    return worker;
  }
  const here = import.meta.url;
  const worker = new node.Worker(new URL("./rlx-worker.js", here), { execArgv: [] });
  worker.on("message", onReady);
  worker.on("error", onError);
  worker.unref();
  return worker;
}

/** Gives how many started. They are numbered as they report, so that one which fails leaves no gap. */
export async function startWorkers(
  count: number,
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
        worker = spawn(() => (worker?.postMessage(++started), settle()), giveUp);
        worker.postMessage({ module, memory });
      } catch {
        giveUp();
      }
    });
  await Promise.all(Array.from({ length: count }, startOne));
  return started;
}
