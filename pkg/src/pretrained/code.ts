// The wasm functions of the hub's architectures, which scripts/split.mjs keeps out of the first download.
import { fetched } from "../core/fetched.js";
import { type WasmFile, started } from "../core/load.js";

/** Each is a module in base64. As JavaScript, it goes wherever a bundler puts the SDK's other chunks. */
const PARTS: Record<WasmFile, () => Promise<{ default: string }>> = {
  simd: () => import("../generated/simd-models.js"),
  relaxed: () => import("../generated/relaxed-models.js"),
  "simd-threads": () => import("../generated/simd-threads-models.js"),
  threads: () => import("../generated/threads-models.js"),
};

let isAdded = false;

/** The module puts its functions into the core's table, and its constants into the memory. No other thread uses them. */
export async function addArchitectures(): Promise<void> {
  if (isAdded) return;
  const { default: text } = await fetched(PARTS[started.file]());
  const bytes = Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0));
  if (bytes.length > 0) await WebAssembly.instantiate(bytes, { core: started.exports });
  isAdded = true;
}
