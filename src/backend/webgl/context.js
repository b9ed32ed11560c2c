// What glow does not cover: finding a context, and waiting for the GPU without blocking the page.

/** A WebGL2 context with no visible canvas, or undefined. */
export function createContext() {
  const options = { alpha: false, antialias: false, depth: false, stencil: false, powerPreference: "high-performance" };
  const offscreen = "OffscreenCanvas" in globalThis ? new OffscreenCanvas(1, 1).getContext("webgl2", options) : null;
  const gl = offscreen ?? globalThis.document?.createElement("canvas").getContext("webgl2", options);
  return gl && !gl.isContextLost() ? gl : undefined;
}

export function rendererName(gl) {
  const info = gl.getExtension("WEBGL_debug_renderer_info");
  return String(gl.getParameter(info?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
}

/** Browsers allow few contexts, and would take their time collecting this one. */
export function releaseContext(gl) {
  gl.getExtension("WEBGL_lose_context")?.loseContext();
}

/** For this long, a wait looks again as soon as it can. */
const EAGER_MS = 8;
let idleWord;

/** A millisecond's rest, or undefined where the browser has none. A timer would be held back in a hidden tab. */
function rest() {
  try {
    idleWord ??= new Int32Array(new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true }).buffer);
    return Atomics.waitAsync(idleWord, 0, 0, 1).value;
  } catch {
    return undefined;
  }
}

/** Resolves when the commands so far are done, or the context is lost. */
export function fence(gl) {
  const sync = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
  gl.flush();
  const start = performance.now();
  // A fence changes only between tasks, and each message is one.
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = async () => {
      if (sync && !gl.isContextLost() && gl.getSyncParameter(sync, gl.SYNC_STATUS) === gl.UNSIGNALED) {
        if (performance.now() - start >= EAGER_MS) await rest();
        return port2.postMessage(0);
      }
      gl.deleteSync(sync);
      port1.close();
      resolve();
    };
    port2.postMessage(0);
  });
}
