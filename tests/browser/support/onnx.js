// Reads ONNX test cases: a JSON list of { name, model, inputs, outputs }, with the model and the tensors in base64.
import { assertEqual } from "./assert.js";
import { assertAllMatch, fetchFile } from "./expected.js";

const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

export function tensorsOf(list) {
  const entries = list.map(({ name, dtype, shape, base64 }) => {
    const data = new (dtype === "f32" ? Float32Array : Int32Array)(fromBase64(base64).buffer);
    const largest = data.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
    return [name, { data, shape, largest }];
  });
  return Object.fromEntries(entries);
}

/** By name. `files` has a model's external data. */
export async function loadCases(path) {
  const { body } = await fetchFile(path);
  const list = await new Response(
    path.endsWith(".gz") ? body.pipeThrough(new DecompressionStream("gzip")) : body,
  ).json();
  const decoded = list.map(({ model, inputs = [], outputs = [], files = {}, ...rest }) => ({
    ...rest,
    model: fromBase64(model),
    inputs: tensorsOf(inputs),
    outputs: tensorsOf(outputs),
    files: Object.fromEntries(Object.entries(files).map(([name, text]) => [name, fromBase64(text)])),
  }));
  return Object.fromEntries(decoded.map((item) => [item.name, item]));
}

/** Gives the worst error, as a share of an output's largest value. */
export async function assertRuns(model, { inputs, outputs }, options) {
  const results = await model.run(inputs);
  assertEqual(Object.keys(results).sort(), Object.keys(outputs).sort(), "the outputs");
  return assertAllMatch(results, outputs, options);
}
