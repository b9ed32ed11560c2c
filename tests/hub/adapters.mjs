// `npm run test:adapters`: adapters on real models against PEFT, in both directions, and PEFT's reading of our files.
// PYTHON names a Python that has torch, transformers and peft.
import "./relaxed-simd.mjs";
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../browser/harness.mjs";
import { adapterFiles } from "../browser/support/adapter-files.js";
import { i32, mapValues, using } from "../browser/support/graphs.js";
import { buildFile } from "../browser/support/safetensors.js";
import { floats, integers, weight } from "../browser/support/seeded.js";
import { assertClose, download, folderOf, reference, rlx } from "./support.mjs";

const SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct";
const ADAMW = { optimizer: "adamw", lr: 1e-3 };
const STEPS = 3;
const FIXTURES = join(ROOT, "tests/fixtures");

const ask = (task, request) => reference(task, request, "adapters_reference.py");
const fixture = (name) => JSON.parse(readFileSync(join(FIXTURES, name), "utf8"));
const loadLanguageModel = (source) => rlx.loadLanguageModel(source, { precision: "f32" });
const logitsOf = async (model, x) => (await (model.logits ? model.logits([...x.data]) : model.predict(x))).data;
const distance = (a, b) => a.reduce((most, x, at) => Math.max(most, Math.abs(x - b[at])), 0);

function conversation(at) {
  const [name, city] = [["Ada", "Søren", "Mei", "Tariq", "Inés"][at % 5], ["Zürich", "Lagos", "東京"][at % 3]];
  const turns = [`${name}, ${20 + at}, lives in ${city}.`, JSON.stringify({ name, age: 20 + at, city })];
  if (at % 4 === 0) turns.push("And next year?", `${21 + at}`);
  return turns.map((content, turn) => ({ role: turn % 2 ? "assistant" : "user", content }));
}

test("twenty steps of SmolLM2 on conversations follow PEFT's losses", async (t) => {
  const folder = await download(SMOLLM2);
  const batches = Array.from({ length: 20 }, (_, step) => [conversation(2 * step), conversation(2 * step + 1)]);
  await using(await loadLanguageModel(folder), async (model) => {
    const adapter = model.addAdapter({ targets: "all-linear", seed: 1 });
    const start = folderOf(t, await adapter.exportFiles());
    const expected = ask("chat_losses", { folder, adapter: start, batches, lr: ADAMW.lr });
    const [trainer, losses] = [adapter.trainer(ADAMW), []];
    for await (const { x, y } of model.batches(batches.flat(), { batchSize: 2, shuffle: false })(1)) {
      await trainer.step(x, y);
      losses.push(await trainer.loss());
    }
    t.diagnostic(`from ${expected[0]} to ${expected.at(-1)}, within ${distance(losses, expected)}`);
    assert.equal(losses.length, 20);
    assert.ok(distance(losses, expected) <= 1e-3, `${losses} against ${expected}`);
  });
});

const LANGUAGE = {
  load: loadLanguageModel,
  settings: { task_type: "CAUSAL_LM" },
  batchOf(model) {
    const ids = model.tokenizer.encode("Rivers carry silt down to the sea, where it settles in layers.");
    return { x: i32(ids, [1, ids.length]), y: i32(ids, [1, ids.length]) };
  },
};
const TEXT = {
  load: (source) => rlx.loadTextModel(source),
  settings: { task_type: "SEQ_CLS" },
  batchOf: (model) => ({ x: model.preprocess(["The soup was cold.", "The bread made up for it!"]), y: i32([1, 0]) }),
};
const IMAGE = {
  load: (source) => rlx.loadImageModel(source),
  settings: { modules_to_save: ["classifier"] },
  batchOf: () => ({ x: floats("pixels", [1, 3, 224, 224]), y: i32([7]) }),
};
const REAL = {
  [SMOLLM2]: LANGUAGE,
  "distilbert/distilgpt2": LANGUAGE,
  "distilbert/distilbert-base-uncased-finetuned-sst-2-english": TEXT,
  "google/vit-base-patch16-224": IMAGE,
  "microsoft/resnet-50": { ...IMAGE, targets: ["convolution"] },
};

for (const [id, { load, settings, batchOf, targets = "all-linear" }] of Object.entries(REAL)) {
  test(`an adapter for ${id} goes to PEFT, and one comes back`, async (t) => {
    const folder = await download(id);
    await using(await load(folder), async (model) => {
      const { x, y } = batchOf(model);
      const base = await logitsOf(model, x);
      const assertSame = async (label, expected) => {
        assert.ok(distance(base, expected) > 0.5, "the adapter hardly changes the logits");
        assertClose(t, label, await logitsOf(model, x), expected);
      };

      const adapter = model.addAdapter({ targets, alpha: 16, seed: 1 });
      await adapter.trainer(ADAMW).fit({ x, y }, { epochs: STEPS });
      const [ours] = ask("answers", { cases: [{ folder, adapter: folderOf(t, await adapter.exportFiles()), x }] });
      assert.deepEqual(ours.misfits, []);
      await assertSame("trained here", ours.logits);

      const [out, config] = [folderOf(t, {}), { ...settings, target_modules: targets, lora_alpha: 16 }];
      const theirs = ask("make", { folder, out, settings: config, x, y, steps: STEPS, lr: ADAMW.lr });
      await model.loadAdapter(out);
      await assertSame("trained in PEFT", theirs);
    });
  });
}

/** A small model's folder, how to load it, and an input. */
function smallBase(t, name) {
  const { config, shapes } = fixture("architectures.json")[name]?.info ?? {};
  const ids = integers("ids", [1, 12], 3, 280);
  if (!config) return { folder: join(FIXTURES, "language", name), load: LANGUAGE.load, x: ids };
  const texts = { ...fixture("hub-tasks.json").shared.info.vocabularies[name], "config.json": JSON.stringify(config) };
  const weights = buildFile(mapValues(shapes, (shape, key) => weight("hub", key, shape)));
  const folder = folderOf(t, { ...texts, "model.safetensors": weights });
  if (!config.vocab_size) return { folder, load: IMAGE.load, x: floats("pixels", [1, 3, 16, 16]) };
  return { folder, load: TEXT.load, x: { inputIds: ids, attentionMask: i32(Array(12).fill(1), ids.shape) } };
}

test("PEFT reads the small models' adapters, new or loaded, with no missing or unexpected key", async (t) => {
  const answers = fixture("language/expected.json");
  const cases = [];
  for (const [name, { info }] of Object.entries(fixture("adapters.json"))) {
    const base = name.split(",")[0];
    if (answers[base]?.quantised) continue;
    const { folder, load, x } = smallBase(t, base);
    await using(await load(folder), async (model) => {
      const record = async (label, adapter) => {
        const request = { folder, adapter: folderOf(t, await adapter.exportFiles()), x };
        cases.push({ label: `${name}, ${label}`, request, logits: await logitsOf(model, x) });
      };
      await record("loaded", await model.loadAdapter(adapterFiles(info)));
      if (name !== base) return;
      for (const targets of [undefined, base === "resnet" ? ["shortcut.convolution"] : "all-linear"]) {
        const adapter = model.addAdapter({ rank: 3, alpha: 2, dropout: 0.1, targets });
        adapter.setWeights(mapValues(await adapter.weights(), ({ shape }, key) => weight("new", key, shape)));
        await record(`new, on ${targets ?? "the usual layers"}`, adapter);
      }
    });
  }
  ask("answers", { cases: cases.map(({ request }) => request) }).forEach(({ logits, misfits }, at) => {
    assert.deepEqual(misfits, [], cases[at].label);
    assertClose(t, cases[at].label, cases[at].logits, logits);
  });
});
