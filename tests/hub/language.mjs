// `npm run test:language`: real language models against transformers and llama.cpp, and a table of real size.
// PYTHON names a Python that has torch, transformers and gguf. llama-quantize and llama-perplexity must be on PATH.
import "./relaxed-simd.mjs";
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { CACHE } from "../../scripts/shell.mjs";
import { EVERY_BACKEND, testSuite } from "../browser/harness.mjs";
import { assertClose, download, folderOf, labelledSentences, reference, rlx } from "./support.mjs";

const SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPTS = {
  [SMOLLM2]: [{ role: "user", content: "Explain, step by step, how rivers carry silt to the sea. Mention Zürich." }],
  "distilbert/distilgpt2": "Rivers carry silt down to the sea, where it settles in layers. A café in Zürich",
};
const STEPS = 64;
/** As in llama-perplexity, the text is cut into windows, and the second half of each is scored. */
const WINDOW = 512;
const WINDOWS = 12;
const MADE = join(CACHE, "language-checks");

const ask = (task, request) => reference(task, request, "language_reference.py");
const reviews = () =>
  labelledSentences()
    .map(({ text }) => text.trim())
    .join(" ");

async function withModel(source, options, use) {
  const model = await rlx.loadLanguageModel(source, options);
  try {
    return await use(model);
  } finally {
    model.dispose();
  }
}

function surprise(logits, token) {
  const most = logits.reduce((a, b) => Math.max(a, b));
  return most + Math.log(logits.reduce((sum, x) => sum + Math.exp(x - most), 0)) - logits[token];
}

async function perplexity(model) {
  const all = model.tokenizer.encode(reviews());
  const surprises = [];
  for (let start = 0; start < WINDOWS * WINDOW; start += WINDOW) {
    const ids = all.slice(start, start + WINDOW);
    const { data, shape } = await model.logits(ids);
    for (let at = WINDOW / 2; at < WINDOW - 1; at++) {
      surprises.push(surprise(data.subarray(at * shape[1], (at + 1) * shape[1]), ids[at + 1]));
    }
  }
  return Math.exp(surprises.reduce((a, b) => a + b) / surprises.length);
}

function assertWithinOnePercent(t, actual, expected) {
  const summary = `${actual.toFixed(3)} against ${expected.toFixed(3)}: ${(100 * (actual / expected - 1)).toFixed(2)}%`;
  t.diagnostic(`${summary}, in the ${rlx.build} build`);
  assert.ok(Math.abs(actual / expected - 1) <= 0.01, summary);
}

/** Gives all that the program printed. */
function llamaCpp(program, args) {
  const { error, status, stdout, stderr } = spawnSync(program, args.map(String), { encoding: "utf8" });
  assert.ifError(error);
  assert.equal(status, 0, stderr);
  return stdout + stderr;
}

/** The path of a file or folder in the cache, which `make(path)` writes if it is not there yet. */
function kept(name, make) {
  const path = join(MADE, name);
  if (!existsSync(path)) {
    mkdirSync(MADE, { recursive: true });
    make(`${path}.partial`);
    renameSync(`${path}.partial`, path);
  }
  return path;
}

for (const [id, prompt] of Object.entries(PROMPTS)) {
  test(`${id} in f32 gives transformers' answers`, async (t) => {
    const folder = await download(id);
    const { ids, logits, tokens, text } = ask("answers", { folder, prompt, steps: STEPS });
    assert.equal(tokens.length, STEPS, "transformers' answer ends early");
    await withModel(folder, { precision: "f32" }, async (model) => {
      assertClose(t, "logits", (await model.logits(ids)).data, logits);
      assert.deepEqual(await model.generate(prompt, { maxTokens: STEPS }), { text, tokens, reason: "length" });
      // The cache now starts with our own ids for the prompt, so it holds all of theirs only if they are equal.
      const reports = [];
      await model.generate([...ids, tokens[0]], { maxTokens: 1, onProgress: (progress) => reports.push(progress) });
      assert.equal(reports[0].promptDone, ids.length, "the prompt's ids that match transformers'");
    });
  });

  test(`${id} in q8 has the perplexity of f32`, async (t) => {
    const measure = async (precision) => withModel(await download(id), { precision }, perplexity);
    assertWithinOnePercent(t, await measure("q8"), await measure("f32"));
  });
}

for (const type of ["Q4_0", "Q4_K_M"]) {
  test(`a GGUF in ${type} has llama.cpp's perplexity`, async (t) => {
    const folder = await download(SMOLLM2);
    const halves = kept("smollm2-F16.gguf", (out) => ask("convert", { folder, out }));
    const file = kept(`smollm2-${type}.gguf`, (out) => llamaCpp("llama-quantize", [halves, out, type]));
    const text = join(folderOf(t, { "text.txt": reviews() }), "text.txt");
    const settings = ["-c", WINDOW, "-b", WINDOW, "--chunks", WINDOWS, "--no-escape", "-ngl", 0, "-t", 1];
    const printed = llamaCpp("llama-perplexity", ["-m", file, "-f", text, ...settings]);
    const theirs = Number(/Final estimate: PPL = ([\d.]+)/.exec(printed)[1]);
    assertWithinOnePercent(t, await withModel(file, {}, perplexity), theirs);
  });
}

testSuite(
  "language/large-table",
  EVERY_BACKEND.filter(({ backend }) => backend !== "webgl"),
  () => ({ mounts: { "/large-table/": kept("large-table", (folder) => ask("large_table", { folder })) } }),
);
