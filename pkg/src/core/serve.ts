// One thread of the CPU backend. It gets the module and its memory, reports, gets its number, and serves for good.
import { nodeModule } from "./node.js";

interface Port {
  addEventListener(type: "message", listener: (event: MessageEvent) => void): void;
  postMessage(message: unknown): void;
}

type Instantiate = (parts: { module: WebAssembly.Module; memory: WebAssembly.Memory }) => unknown;

export function runThread(instantiate: Instantiate, serve: (thread: number) => void): void {
  const port = nodeModule<{ parentPort: Port | null }>("worker_threads")?.parentPort ?? (globalThis as unknown as Port);
  port.addEventListener("message", ({ data }) => {
    if (typeof data === "number") return serve(data);
    instantiate(data);
    port.postMessage("ready");
  });
}
