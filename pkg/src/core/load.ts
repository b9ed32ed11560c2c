// Picks the wasm build that this engine can run, and starts it once.
import { show } from "../check.js";
import { type ErrorCode, RlxError } from "../errors.js";
import type * as Glue from "../generated/relaxed.js";
import type { Build, InitOptions, Limits } from "../types.js";
import { nodeModule } from "./node.js";
import { reserveSharedMemory, startWorkers } from "./threads.js";

export type Core = typeof Glue;

/** The crate's exports. Nothing can reach a use of these before `load` has resolved. */
export let core: Core;
export let limits: Limits;
/** The wasm that is running. */
export let started: { file: WasmFile; exports: WebAssembly.Exports };

export interface Loaded {
  build: Build;
  threads: number;
  memory: WebAssembly.Memory;
}

export type WasmFile = Build | "simd-threads";

// Bundlers find a file only when its URL is spelled out like this.
const FILES: Record<WasmFile, () => [URL, Promise<unknown>]> = {
  simd: () => [new URL("./rlx-simd.wasm", import.meta.url), import("../generated/simd.js")],
  relaxed: () => [new URL("./rlx-relaxed.wasm", import.meta.url), import("../generated/relaxed.js")],
  "simd-threads": () => [new URL("./rlx-simd-threads.wasm", import.meta.url), import("../generated/simd-threads.js")],
  threads: () => [new URL("./rlx-threads.wasm", import.meta.url), import("../generated/threads.js")],
};

/** Whether a function that gives a v128 may have this body. */
function accepts(...code: number[]): boolean {
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0];
  return WebAssembly.validate(Uint8Array.of(...header, 10, code.length + 4, 1, code.length + 2, 0, ...code, 11));
}

/** Throws if the engine has no SIMD at all. */
function hasRelaxedSimd(): boolean {
  const splat = [65, 0, 253, 15];
  if (!globalThis.WebAssembly || !accepts(...splat)) {
    throw new RlxError("unavailable", "Rlx needs WebAssembly with SIMD, which this browser lacks");
  }
  const multiplyAdd = [253, 133, 2];
  return accepts(...splat, ...splat, ...splat, ...multiplyAdd);
}

function folderUrl(folder: string | URL): URL {
  const slashed = String(folder).replace(/\/?$/, "/");
  const urls = nodeModule<{ pathToFileURL(path: string): URL }>("url");
  if (urls && !globalThis.location && !/^\w\w+:/.test(slashed)) return urls.pathToFileURL(slashed);
  return new URL(slashed, globalThis.document?.baseURI ?? globalThis.location?.href);
}

async function compile(url: URL): Promise<WebAssembly.Module> {
  try {
    const files = nodeModule<{ readFile(url: URL): Promise<BufferSource> }>("fs/promises");
    if (files && url.protocol === "file:") return await WebAssembly.compile(await files.readFile(url));
    const response = await fetch(url);
    if (!response.ok) throw new Error(`status ${response.status}`);
    const typed = response.headers.get("content-type") === "application/wasm";
    return await (typed ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer()));
  } catch (cause) {
    const advice = "serve the .wasm files beside rlx.js, or name their folder with wasmUrl";
    const code = cause instanceof WebAssembly.CompileError ? "format" : "network";
    throw new RlxError(code, `cannot load ${url} (${(cause as Error).message}): ${advice}`, { cause });
  }
}

function fetchBuild(file: WasmFile, wasmUrl?: string | URL): Promise<[Core, WebAssembly.Module]> {
  const [beside, importing] = FILES[file]();
  const url = wasmUrl === undefined ? beside : new URL(`rlx-${file}.wasm`, folderUrl(wasmUrl));
  return Promise.all([importing as Promise<Core>, compile(url)]);
}

async function start({ threads, wasmUrl, relaxedSimd = true }: InitOptions): Promise<Loaded> {
  threads ??= (globalThis.crossOriginIsolated && navigator.hardwareConcurrency) || 1;
  const relaxed = hasRelaxedSimd() && relaxedSimd;
  let shared = threads > 1 ? reserveSharedMemory() : undefined;
  const build: Build = relaxed ? (shared ? "threads" : "relaxed") : "simd";
  let fetched: [Core, WebAssembly.Module] | undefined;
  if (shared && !relaxed) {
    // A site that copies one .wasm for each name of `Build` lacks this one, and runs on one thread.
    fetched = await fetchBuild("simd-threads", wasmUrl).catch(() => (shared = undefined));
  }
  const [glue, module] = fetched ?? (await fetchBuild(build, wasmUrl));
  const parts = { module_or_path: module, memory: shared };
  const exports = await glue.default(parts);
  const { memory } = exports;
  glue.start((code: ErrorCode, message: string) => new RlxError(code, message), show);
  const [tensorBytes, rank, graphNodes, headerBytes, mostThreads] = glue.limits();
  const workers = shared ? await startWorkers(Math.min(threads, mostThreads) - 1, relaxed, module, memory) : 0;
  glue.set_workers(workers);
  [core, limits] = [glue, Object.freeze({ tensorBytes, rank, graphNodes, headerBytes })];
  started = { file: fetched ? "simd-threads" : build, exports: exports as unknown as WebAssembly.Exports };
  return { build, threads: workers + 1, memory };
}

let loading: Promise<Loaded> | undefined;

/** Later calls share the first one that succeeds. */
export function load(options: InitOptions): Promise<Loaded> {
  return (loading ??= start(options).catch((cause: Error) => {
    loading = undefined;
    throw cause instanceof RlxError ? cause : new RlxError("unavailable", `cannot start: ${cause.message}`, { cause });
  }));
}
