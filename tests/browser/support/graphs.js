// Shorthand for tests that run one small graph.
import { sizeOf } from "./seeded.js";

export const BACKENDS = ["cpu", "webgpu", "webgl"];

export const f32 = (values, shape = [values.length]) => ({ data: Float32Array.from(values), shape });
export const i32 = (values, shape = [values.length]) => ({ data: Int32Array.from(values), shape });
export const filled = (shape, value) => ({ data: new Float32Array(sizeOf(shape)).fill(value), shape });

/** The examples from `start` up to `end`, of a tensor or of a record of them. */
export function rows(examples, start, end) {
  if (!examples.shape) return mapValues(examples, (part) => rows(part, start, end));
  const [count, ...rest] = examples.shape;
  const width = examples.data.length / count;
  return { data: examples.data.subarray(start * width, end * width), shape: [end - start, ...rest] };
}

export function mapValues(record, change) {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));
}

/** Runs `body(resource)`, and disposes the resource whatever happens. */
export async function using(resource, body) {
  try {
    return await body(resource);
  } finally {
    resource.dispose();
  }
}

/** Runs `body(...resources)`, and disposes them whatever happens. */
export async function usingAll(resources, body) {
  try {
    return await body(...resources);
  } finally {
    for (const resource of resources) resource.dispose();
  }
}

/** Gives `run(inputs, trace)`, which compiles and runs in a session of its own. */
export function runner(rlx, options) {
  return (inputs, trace) => using(rlx.session(options), (session) => session.compile(trace).run(inputs));
}

/** The head of `explain()`, and the kind of each kernel. */
export function parseExplanation(text) {
  const [, kernels, scratch] = /^(\d+) kernels?, (\d+) bytes of scratch/.exec(text);
  const kinds = [...text.matchAll(/^\s*k\d+ (\w+)/gm)].map((match) => match[1]);
  return { kernels: Number(kernels), scratch: Number(scratch), kinds };
}

export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
