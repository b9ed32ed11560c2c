// `npm run test:export`: gives what exportOnnx writes to ONNX's checker and to onnxruntime. It needs Python with onnx and
// onnxruntime, which PYTHON may name, and downloads four models.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { download, folderOf, rlx } from "./support.mjs";

// The cases are the browser's, which fetch their fixtures.
const { fetch } = globalThis;
globalThis.fetch = async (url, ...rest) =>
  String(url).startsWith("file:") ? new Response(await readFile(new URL(url))) : fetch(url, ...rest);
const cases = await import("../browser/support/export-cases.js");
const { floats } = await import("../browser/support/seeded.js");

const script = join(import.meta.dirname, "export_reference.py");
const python = spawn(process.env.PYTHON ?? "python3", [script], { stdio: ["pipe", "pipe", "inherit"] });
const replies = createInterface({ input: python.stdout })[Symbol.asyncIterator]();
after(() => python.stdin.end());

const mapValues = (named, change) =>
  Object.fromEntries(Object.entries(named).map(([name, own]) => [name, change(own)]));

async function onnxruntime(path, given) {
  const inputs = mapValues(given, ({ data, shape }) => ({
    bytes: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64"),
    shape,
    integer: data instanceof Int32Array,
  }));
  python.stdin.write(`${JSON.stringify({ path, inputs })}\n`);
  const { outputs, error } = JSON.parse((await replies.next()).value ?? '{ "error": "Python has ended" }');
  assert.ifError(error);
  return mapValues(outputs, ({ bytes, shape, integer }) => {
    const { buffer } = new Uint8Array(Buffer.from(bytes, "base64"));
    return { data: new (integer ? Int32Array : Float32Array)(buffer), shape };
  });
}

async function check(t, { make, sizes }, { reimport = false } = {}) {
  const { model, batches, reference = model, others = [] } = await make(rlx, { backend: "cpu" });
  t.after(() => [model, ...others].forEach((made) => made.dispose()));
  const started = performance.now();
  const bytes = await model.exportOnnx({ sizes });
  const seconds = (performance.now() - started) / 1000;
  const path = join(folderOf(t, { "model.onnx": bytes }), "model.onnx");
  for (const batch of batches) await cases.assertAgrees(reference, batch, (inputs) => onnxruntime(path, inputs));
  if (!reimport) return;
  t.diagnostic(`${(bytes.length / 1e6).toFixed(1)} MB, written in ${seconds.toFixed(1)} s`);
  const file = await rlx.loadOnnx(bytes, { backend: "cpu" });
  t.after(() => file.dispose());
  for (const batch of batches) await cases.assertAgrees(reference, batch, (inputs) => file.run(inputs));
}

const small = [
  ...cases.SIZE_CASES,
  ...cases.LAYER_CASES,
  ...cases.HUB_CASES,
  ...(await cases.importCases()),
  ...(await cases.operationCases()),
];
for (const each of small) test(each.name, (t) => check(t, each));

const TEXTS = ["The soup was cold.", "We waited an hour, and then the waiter forgot us.", "Lovely!"];
const STEP = { loss: "crossEntropy", optimizer: "adam", lr: 1e-4 };

for (const id of [
  "sentence-transformers/all-MiniLM-L6-v2",
  "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]) {
  const make = async (_, options) => {
    const model = await rlx.loadTextModel(await download(id), options);
    const batches = [model.preprocess(TEXTS), model.preprocess([TEXTS.join(" ")])];
    const trainer = model.labels.length > 0 && model.trainer({ ...STEP, trainable: model.lastLayers(1) });
    if (trainer) await trainer.step(batches[0], { data: [0, 0, 1], shape: [3] });
    return { model, batches };
  };
  test(id, (t) => check(t, { make }, { reimport: true }));
}

for (const id of ["timm/resnet18.a1_in1k", "google/vit-base-patch16-224"]) {
  const make = async (_, options) => {
    const model = await rlx.loadImageModel(await download(id), { labels: ["cat", "dog"], ...options });
    const batches = [3, 1].map((count) => floats(id, [count, 3, 224, 224], -2, 2));
    await model.trainer({ ...STEP, trainable: model.lastLayers(1) }).step(batches[0], { data: [0, 1, 1], shape: [3] });
    return { model, batches };
  };
  test(id, (t) => check(t, { make }, { reimport: true }));
}
