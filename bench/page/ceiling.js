// The most arithmetic that a backend can do here: independent multiply-adds that touch no memory.
import { run } from "./measure.js";

const SUMS = 12;
const range = Array.from({ length: SUMS }, (_, i) => i);
const FLOPS_PER_ROUND = SUMS * 4 * 2;
let flops;

/** A function of the number of rounds. Local 0 counts them, 1 is the factor, and the sums follow. */
async function wasm() {
  const [get, set] = [(local) => [32, local], (local) => [33, local]];
  const start = [-1, ...range].flatMap((i) => [32, 0, 65, i + 2, 106, 178, 253, 19, ...set(i + 2)]);
  const round = range.flatMap((i) => [...get(1), ...get(1), ...get(i + 2), 253, 133, 2, ...set(i + 2)]);
  const loop = [3, 64, ...round, ...get(0), 65, 1, 107, 34, 0, 13, 0, 11];
  const total = [...get(1), ...range.flatMap((i) => [...get(i + 2), 253, 228, 1]), 253, 31, 0];
  const sized = (bytes) => [(bytes.length & 127) | 128, bytes.length >> 7, ...bytes];
  const body = [1, SUMS + 1, 123, ...start, ...loop, ...total, 11];
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 127, 1, 125, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0];
  const { instance } = await WebAssembly.instantiate(Uint8Array.from([...header, 10, ...sized([1, ...sized(body)])]));
  flops = 1e6 * FLOPS_PER_ROUND;
  return () => [instance.exports.f(1e6)];
}

const lines = (line) => range.map(line).join("\n");
const ROUNDS = 1024;
const ROUND = lines((i) => `s${i} = s${i} * x + y;`).repeat(4);
const TOTAL = range.map((i) => `s${i}`).join(" + ");

async function webgpu() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const code = `@group(0) @binding(0) var<storage, read_write> data: array<vec4f>;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
      let x = data[id.x]; let y = x.yzwx;
      ${lines((i) => `var s${i} = x + ${i};`)}
      for (var i = 0; i < ${ROUNDS}; i++) { ${ROUND} }
      data[id.x] = ${TOTAL};
    }`;
  const pipeline = device.createComputePipeline({
    layout: "auto",
    compute: { module: device.createShaderModule({ code }) },
  });
  const buffer = device.createBuffer({ size: 16 << 22, usage: GPUBufferUsage.STORAGE });
  const group = device.createBindGroup({
    layout: pipeline.getBindGroupLayout(0),
    entries: [{ binding: 0, resource: { buffer } }],
  });
  flops = 2 ** 22 * ROUNDS * 4 * FLOPS_PER_ROUND;
  return async () => {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, group);
    pass.dispatchWorkgroups(2 ** 14);
    pass.end();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
    return [0];
  };
}

function webgl() {
  const gl = new OffscreenCanvas(512, 512).getContext("webgl2", { antialias: false });
  const vertex = "void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }";
  const fragment = `precision highp float; out vec4 result;
    void main() {
      vec4 x = sin(gl_FragCoord.xyxy * vec4(1, 2, 3, 4)), y = x.yzwx;
      ${lines((i) => `vec4 s${i} = x + ${i}.0;`)}
      for (int i = 0; i < ${ROUNDS}; i++) { ${ROUND} }
      result = ${TOTAL};
    }`;
  const program = gl.createProgram();
  for (const [stage, text] of [
    [gl.VERTEX_SHADER, vertex],
    [gl.FRAGMENT_SHADER, fragment],
  ]) {
    const shader = gl.createShader(stage);
    gl.shaderSource(shader, `#version 300 es\n${text}`);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  gl.useProgram(program);
  flops = 512 * 512 * ROUNDS * 4 * FLOPS_PER_ROUND;
  return () => {
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
    return [0];
  };
}

run({
  init: () => ({}),
  ceiling: (_, __, { backend }) => ({ wasm, webgpu, webgl })[backend](),
  finish: () => ({ flops }),
});
