// wgpu names every limit it knows when it requests a device, and a browser that lacks one of them refuses the request.
// wgpu never shows us its adapter, so the next requestAdapter call is intercepted to correct that adapter alone.

const RAISED_LIMITS = ["maxBufferSize", "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage"];
let name = "";

/** Returns false where there is no WebGPU for wgpu to call. */
export function interceptAdapter() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu || !("Window" in globalThis || "WorkerGlobalScope" in globalThis)) return false;
  const own = Object.getOwnPropertyDescriptor(gpu, "requestAdapter");
  const intercept = async (options) => {
    if (own) Object.defineProperty(gpu, "requestAdapter", own);
    else delete gpu.requestAdapter;
    const adapter = await gpu.requestAdapter(options);
    if (!adapter) return adapter;
    const { vendor, architecture, description } = adapter.info ?? {};
    name = [vendor, architecture, description].filter(Boolean).join(" ");
    const requestDevice = adapter.requestDevice.bind(adapter);
    adapter.requestDevice = ({ requiredFeatures, requiredLimits }) =>
      requestDevice({
        requiredFeatures,
        requiredLimits: Object.fromEntries(RAISED_LIMITS.map((limit) => [limit, requiredLimits[limit]])),
      });
    return adapter;
  };
  Object.defineProperty(gpu, "requestAdapter", { value: intercept, configurable: true, writable: true });
  return true;
}

export function adapterName() {
  return name || "unnamed adapter";
}
