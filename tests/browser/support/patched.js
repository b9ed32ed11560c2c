/** Runs `body` with a method replaced by `wrap(original)`. */
export async function patched(owner, name, wrap, body) {
  const original = owner[name];
  owner[name] = wrap(original);
  try {
    return await body();
  } finally {
    owner[name] = original;
  }
}

/** Runs `body`, and passes the text of each shader that it compiles through `change`. */
export function withShaders(backend, change, body) {
  if (backend === "webgpu") {
    const wrap = (create) =>
      function (descriptor) {
        return create.call(this, { ...descriptor, code: change(descriptor.code) });
      };
    return patched(GPUDevice.prototype, "createShaderModule", wrap, body);
  }
  const wrap = (set) =>
    function (shader, source) {
      return set.call(this, shader, change(source));
    };
  return patched(WebGL2RenderingContext.prototype, "shaderSource", wrap, body);
}
