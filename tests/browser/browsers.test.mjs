// Browsers and devices unlike the one at hand, imitated by scripts that run before the page's own.
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPassed, runSuite } from "./harness.mjs";

const withScript = (script, filter) => ({ before: (page) => page.addInitScript(script), query: { filter } });

function rejectNewerLimits() {
  const isNewer = (name) => /In(Vertex|Fragment)Stage$/.test(name);
  for (const name of Object.keys(GPUSupportedLimits.prototype).filter(isNewer)) {
    delete GPUSupportedLimits.prototype[name];
  }
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    const limits = Object.entries(descriptor?.requiredLimits ?? {});
    const unknown = limits.find(([name, value]) => value !== undefined && !(name in this.limits));
    if (unknown) throw new DOMException(`${unknown[0]} is not a limit`, "OperationError");
    return requestDevice.call(this, descriptor);
  };
}

function defaultLimits() {
  const defaults = { maxBufferSize: 2 ** 28, maxStorageBufferBindingSize: 2 ** 27, maxStorageBuffersPerShaderStage: 8 };
  for (const [name, value] of Object.entries(defaults)) {
    Object.defineProperty(GPUSupportedLimits.prototype, name, { get: () => value });
  }
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = function (descriptor) {
    return requestDevice.call(this, { ...descriptor, requiredLimits: {} });
  };
}

function capTextures() {
  const { getParameter, MAX_TEXTURE_SIZE } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.getParameter = function (name) {
    return name === MAX_TEXTURE_SIZE ? 2048 : getParameter.call(this, name);
  };
}

/** As on older Apple GPUs, a framebuffer is refused if its targets have too many bits in all. */
function capBitsPerPixel(most) {
  const { prototype } = WebGL2RenderingContext;
  const { drawBuffers, checkFramebufferStatus, drawArrays } = prototype;
  const tooWide = new WeakSet();
  const bound = (gl) => gl.getParameter(gl.FRAMEBUFFER_BINDING);
  prototype.drawBuffers = function (targets) {
    if (128 * targets.length > most) tooWide.add(bound(this));
    drawBuffers.call(this, targets);
  };
  prototype.checkFramebufferStatus = function (target) {
    return tooWide.has(bound(this)) ? this.FRAMEBUFFER_UNSUPPORTED : checkFramebufferStatus.call(this, target);
  };
  prototype.drawArrays = function (...given) {
    if (!tooWide.has(bound(this))) drawArrays.apply(this, given);
  };
}

function hideSoftwareAdapter() {
  Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => false });
}

function removeGpus() {
  delete Object.getPrototypeOf(navigator).gpu;
  for (const canvas of [HTMLCanvasElement, OffscreenCanvas]) canvas.prototype.getContext = () => null;
}

function stallGpus() {
  GPU.prototype.requestAdapter = () => new Promise(() => {});
  for (const canvas of [HTMLCanvasElement, OffscreenCanvas]) canvas.prototype.getContext = () => null;
}

test("WebGPU starts in a browser that rejects limit names it does not know", async (t) => {
  assertPassed(t, await runSuite("vision", { backend: "webgpu" }, withScript(rejectNewerLimits, "mnist-mlp")));
});

test("WebGPU with only the default limits", async (t) => {
  assertPassed(t, await runSuite("edge-cases", { backend: "webgpu" }, withScript(defaultLimits, "limit|bindings")));
});

// A software adapter gets simpler kernels, because it compiles the tiled ones slowly. The Rust tests run those too.
test("WebGPU with the kernels of a real GPU", async (t) => {
  const summary = await runSuite(
    "vision",
    { backend: "webgpu" },
    withScript(hideSoftwareAdapter, "cifar-cnn, batch 5"),
  );
  assertPassed(t, summary);
  assert.equal(summary.software, false);
});

test("WebGL with textures of at most 2048 by 2048", async (t) => {
  assertPassed(t, await runSuite("edge-cases", { backend: "webgl" }, withScript(capTextures, "limit|long sums")));
});

for (const bits of [256, 128]) {
  test(`WebGL with at most ${bits} bits a pixel`, async (t) => {
    const options = {
      before: (page) => page.addInitScript(capBitsPerPixel, bits),
      query: { filter: "mnist-cnn, batch 5" },
    };
    assertPassed(t, await runSuite("vision", { backend: "webgl" }, options));
  });
}

test("WebGL on Metal, and in a hidden tab", async (t) => {
  assertPassed(t, await runSuite("webgl-quirks", { backend: "webgl" }));
});

test("a browser with no GPU", async (t) => {
  assertPassed(t, await runSuite("without-gpu", { backend: "cpu" }, withScript(removeGpus)));
});

test("a browser that never answers the request for an adapter", async (t) => {
  assertPassed(t, await runSuite("without-gpu", { backend: "cpu" }, withScript(stallGpus)));
});

test("results do not depend on the number of threads", async (t) => {
  const summaries = [];
  for (const threads of [1, 2, 3]) {
    summaries.push(await runSuite("digest", { backend: "cpu", build: "threads", threads }));
    assertPassed(t, summaries.at(-1));
    assert.equal(summaries.at(-1).threads, threads);
    assert.deepEqual(summaries.at(-1).figures, summaries[0].figures);
  }
});
