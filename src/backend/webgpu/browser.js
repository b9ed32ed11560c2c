// What wgpu does not cover in a browser.
//
// wgpu names every limit it knows when it requests a device, and a browser that lacks one of them refuses the request.
// wgpu never shows us its adapter, so the next requestAdapter call is intercepted to correct that adapter alone.

const RAISED_LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage"];
const ADAPTER_WAIT_MS = 10_000;
let name = "";
let device;

/** A browser whose GPU process is stuck never answers, which must not keep the other backends from starting. */
function requestAdapter(gpu, options) {
  let timer;
  const givenUp = new Promise((resolve) => (timer = setTimeout(resolve, ADAPTER_WAIT_MS, null)));
  return Promise.race([gpu.requestAdapter(options), givenUp]).finally(() => clearTimeout(timer));
}

const STAGING_BYTES = 4 << 20;
const MOST_STAGING = 32;
const STAGING_IDLE_MS = 2000;

/**
 * Chromium's writeBuffer takes two or three times as long over a large batch as a mapped buffer that is used again.
 * wgpu would copy twice more to fill one, so the queue's large writes are redirected here.
 */
function withMappedUploads(device) {
  const { queue } = device;
  const writeBuffer = queue.writeBuffer.bind(queue);
  const mapped = [];
  let busy = 0;
  let timer;
  function takeBack(staging) {
    busy -= 1;
    mapped.push(staging);
    clearTimeout(timer);
    timer = setTimeout(() => mapped.splice(0).forEach((idle) => idle.destroy()), STAGING_IDLE_MS);
  }
  function create() {
    const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
    return device.createBuffer({ size: STAGING_BYTES, usage, mappedAtCreation: true });
  }
  queue.writeBuffer = (buffer, offset, bytes) => {
    const suits = bytes.length >= STAGING_BYTES / 4 && bytes.length <= STAGING_BYTES && busy < MOST_STAGING;
    if (!suits) return writeBuffer(buffer, offset, bytes);
    const staging = mapped.pop() ?? create();
    new Uint8Array(staging.getMappedRange(0, bytes.length)).set(bytes);
    staging.unmap();
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(staging, 0, buffer, offset, bytes.length);
    queue.submit([encoder.finish()]);
    busy += 1;
    // It fails only with the device, which reports that itself.
    staging.mapAsync(GPUMapMode.WRITE).then(
      () => takeBack(staging),
      () => {},
    );
  };
  return device;
}

/** Returns false where there is no WebGPU for wgpu to call. */
export function interceptAdapter() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu || !("Window" in globalThis || "WorkerGlobalScope" in globalThis)) return false;
  const own = Object.getOwnPropertyDescriptor(gpu, "requestAdapter");
  const intercept = async (options) => {
    if (own) Object.defineProperty(gpu, "requestAdapter", own);
    else delete gpu.requestAdapter;
    const adapter = await requestAdapter(gpu, options);
    if (!adapter) return adapter;
    const { vendor, architecture, description } = adapter.info ?? {};
    name = [vendor, architecture, description].filter(Boolean).join(" ");
    const requestDevice = adapter.requestDevice.bind(adapter);
    adapter.requestDevice = async ({ requiredFeatures, requiredLimits }) =>
      (device = withMappedUploads(
        await requestDevice({
          requiredFeatures,
          requiredLimits: Object.fromEntries(RAISED_LIMITS.map((limit) => [limit, requiredLimits[limit]])),
        }),
      ));
    return adapter;
  };
  Object.defineProperty(gpu, "requestAdapter", { value: intercept, configurable: true, writable: true });
  return true;
}

export function adapterName() {
  return name || "unnamed adapter";
}

/**
 * Compiles a shader on one of the browser's spare threads. The result is thrown away: the blocking call that wgpu makes
 * for the same text then finds it in the driver's cache, or reports its error.
 */
export function precompile(code) {
  device.pushErrorScope("validation");
  const compute = { module: device.createShaderModule({ code }), entryPoint: "main" };
  device.createComputePipelineAsync({ layout: "auto", compute }).catch(() => {});
  device.popErrorScope().catch(() => {});
}

const HURRY_MS = 4;
const NUDGE_MS = 0.1;
/** Reads that have overlapped for this long are a stream, such as tokens, which hides their delay. Nudges only slow it. */
const STREAM_MS = 20;
let reads = 0;
let overlappingSince = 0;
let hurryUntil = 0;

/** Left alone, Chromium looks for finished work only every few milliseconds. An empty submit makes it look now. */
export function readStarted() {
  if (reads++ === 0) overlappingSince = performance.now();
  if (performance.now() - overlappingSince > STREAM_MS) return;
  const running = hurryUntil > 0;
  hurryUntil = performance.now() + HURRY_MS;
  if (running) return;
  const { port1, port2 } = new MessageChannel();
  let last = performance.now();
  port1.onmessage = () => {
    const now = performance.now();
    if (reads === 0 || now > hurryUntil) {
      hurryUntil = 0;
      return port1.close();
    }
    if (now - last >= NUDGE_MS) {
      last = now;
      device.queue.submit([]);
    }
    port2.postMessage(0);
  };
  port2.postMessage(0);
}

export function readEnded() {
  reads -= 1;
}
