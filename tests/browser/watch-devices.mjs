/** Notes each device and context that the page makes, so that a test can take it away. */
export function watchDevices() {
  const seen = (globalThis.seen = { webgpu: [], webgl: [] });
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    seen.webgpu.push(await requestDevice.call(this, descriptor));
    return seen.webgpu.at(-1);
  };
  for (const { prototype } of [HTMLCanvasElement, OffscreenCanvas]) {
    const { getContext } = prototype;
    prototype.getContext = function (kind, options) {
      const context = getContext.call(this, kind, options);
      if (kind === "webgl2" && context) seen.webgl.push(context);
      return context;
    };
  }
}
