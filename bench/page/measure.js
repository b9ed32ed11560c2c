// Reads the URL query, times one workload and POSTs the result to /result.
import { postAfter } from "./watchdog.js";

const query = new URLSearchParams(location.search);
const config = {
  peer: query.get("peer"),
  backend: query.get("backend") ?? "wasm",
  workload: query.get("workload") ?? "op:matmul",
  threads: Number(query.get("threads") ?? 1),
  variant: query.get("variant") ?? "",
  precision: query.get("precision") ?? "f32",
  burst: Number(query.get("burst") ?? 1),
  /** Time the first call alone, with the set-up before it. */
  once: query.has("once"),
};
const BUDGET_MS = Number(query.get("budget") ?? 2000);
/** How long a peer's first call may take. */
const LIMIT_MS = 1000 * Number(query.get("limit") ?? 60);
const MIN_SAMPLES = 5;
const CAP_MS = 20000;
const MIN_SAMPLE_MS = 10; // performance.now() ticks at 0.1 ms without cross-origin isolation
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const log = (text) => fetch("/log", { method: "POST", body: text });

/** Values spread over the output: enough to see that peers agree. */
function probe(data) {
  const count = Math.min(8, data.length);
  const at = (i) => data[Math.floor((i * (data.length - 1)) / Math.max(count - 1, 1))];
  return Array.from({ length: count }, (_, i) => Number(at(i).toPrecision(6)));
}

/**
 * `step(computed)` resolves to the output as a typed array. It may call `computed()` just before the readback, or
 * `computed(ms)` with a time that it took itself.
 */
async function measure(step, setupMs) {
  const answers = [];
  async function sample(repeats) {
    let compute = 0;
    const start = performance.now();
    for (let i = 0; i < repeats; i++) {
      const called = performance.now();
      const output = await step((ms = performance.now() - called) => (compute += ms));
      // A loss changes from step to step, and the later ones vouch for the gradients.
      if (answers.length < (output.length === 1 ? 3 : 1)) answers.push(probe(output));
    }
    return (compute || performance.now() - start) / repeats / config.burst;
  }
  const cutOff = { ...config, error: "too slow", overMs: LIMIT_MS / config.burst };
  const inTime = config.peer === "rlx" ? undefined : await postAfter(LIMIT_MS, cutOff);
  const start = performance.now();
  const elapsed = () => performance.now() - start;
  const firstMs = await sample(1).finally(inTime);
  if (config.once) return { ms: setupMs + firstMs, setupMs, checks: answers.flat() };

  const warm = [firstMs];
  const warmUntil = elapsed() + BUDGET_MS / 3;
  if (firstMs < CAP_MS / 5) while (elapsed() < warmUntil) warm.push(await sample(1));
  const callMs = Math.max(median(warm.slice(-9)) * config.burst, 0.1);
  // A decoding step reports the time of one token among its many.
  const repeats = config.workload.startsWith("decode:") ? 1 : Math.ceil(MIN_SAMPLE_MS / callMs);

  const samples = [];
  const until = elapsed() + BUDGET_MS;
  const latest = Math.min(until + 4 * BUDGET_MS, CAP_MS);
  while (elapsed() < (samples.length < MIN_SAMPLES ? latest : until)) samples.push(await sample(repeats));
  // With no samples, only the cold first call fitted under the cap.
  return { ms: median(samples) ?? firstMs, samples: samples.length, firstMs, checks: answers.flat() };
}

function browserName() {
  const version = /Chrome\/(\d+)/.exec(navigator.userAgent)?.[1];
  return version ? `Chromium ${version}` : navigator.userAgent;
}

async function gpuName(backend) {
  if (backend === "webgpu") {
    const info = (await navigator.gpu?.requestAdapter())?.info;
    return info && `${info.vendor} ${info.architecture} ${info.description}`.trim();
  }
  if (backend === "webgl") {
    const gl = new OffscreenCanvas(1, 1).getContext("webgl2");
    return gl?.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL);
  }
}

/**
 * `peer.init(config)` and `peer.finish()` return facts to record. For the workload KIND:NAME:SIZE,
 * `peer[KIND](NAME, SIZE, config)` sets it up and returns a step function.
 */
export async function run(peer) {
  const result = { ...config, budget: BUDGET_MS, browser: browserName() };
  try {
    const [kind, name, size] = config.workload.split(":");
    if (!peer[kind]) throw new Error(`${config.peer} has no "${kind}" workloads`);
    if (config.threads > 1 && !crossOriginIsolated) throw new Error("threads > 1 needs COOP/COEP headers");
    Object.assign(result, await peer.init(config));
    const start = performance.now();
    const step = await peer[kind](name, size, config);
    Object.assign(result, await measure(step, performance.now() - start));
    Object.assign(result, await peer.finish?.({ profile: query.get("profile") === "1" }));
  } catch (error) {
    result.error = String(error?.message ?? error).slice(0, 400);
  }
  result.gpu = await gpuName(config.backend).catch(String);
  document.getElementById("out").textContent = JSON.stringify(result, null, 2);
  await fetch("/result", { method: "POST", body: JSON.stringify(result) });
}
