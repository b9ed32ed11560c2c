// One thread of the CPU backend. It gets the module and its memory, reports, gets its number, and serves for good.
import { nodeModule } from "./core/node.js";
import { initSync, serve } from "./generated/threads.js";

interface Port {
  addEventListener(type: "message", listener: (event: MessageEvent) => void): void;
  postMessage(message: unknown): void;
}

const port = nodeModule<{ parentPort: Port | null }>("worker_threads")?.parentPort ?? (globalThis as unknown as Port);

port.addEventListener("message", ({ data }) => {
  if (typeof data === "number") return serve(data);
  initSync(data);
  port.postMessage("ready");
});
