/** Takes away each device that ../watch-devices.mjs has seen. */
export function lose(backend) {
  for (const device of globalThis.seen[backend].splice(0)) {
    if (backend === "webgpu") device.destroy();
    else device.getExtension("WEBGL_lose_context")?.loseContext();
  }
}
