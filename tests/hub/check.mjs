// `npm run test:hub`: real models against transformers, on the CPU. It downloads 3.6 GB, so `npm test` leaves it out.
// PYTHON names a Python that has torch, transformers, sentence-transformers and pillow.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../browser/harness.mjs";
import { assertClose, download, folderOf, labelledSentences, reference, rlx } from "./support.mjs";

const TEXTS = [
  "The soup was cold, but the bread made up for it.",
  "",
  "Crème brûlée, naïve façade; Ångström, İstanbul, Straße, ΟΔΥΣΣΕΥΣ",
  "東京は日本の首都です。中文分词 한국어 a𠮷b ｆｕｌｌ ﬁ ภาษาไทย",
  "Ship it 🚀🎉 👩‍👩‍👧 now❤️!  Two spaces,\ta tab\nand a <mask> or [MASK].",
  "Rivers carry silt down to the sea, where it settles in layers. ".repeat(12),
];
const PAIRS = [
  ["How many people live in Berlin?", "Berlin had a population of 3,520,031 in an area of 891.82 square kilometres."],
  ["How many people live in Berlin?", "Café owners in 東京 😀 rarely close on Sundays."],
];
const WITH_NAMES = [
  "Angela Merkel met Emmanuel Macron in Strasbourg, near the European Parliament.",
  "🚀 Søren Kierkegaard never saw São Paulo or 東京, and Gabriel García Márquez's Macondo isn't on Google Maps.",
  "nothing here has a name",
];
const SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
const RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2";
const NER = "dslim/bert-base-NER";
const MPNET = "sentence-transformers/all-mpnet-base-v2";

/** What each model is for, beyond its raw outputs. */
const TASKS = {
  async [SST2](t, model, folder) {
    const [actual, expected] = [await model.classify(TEXTS), reference("classify", { folder, texts: TEXTS })];
    const column = (scored, key) => scored.flat().map((each) => each[key]);
    assert.deepEqual(column(actual, "label"), column(expected, "label"));
    assertClose(t, "scores", column(actual, "score"), column(expected, "score"));
  },
  async [RERANKER](t, model, folder) {
    const scores = await model.rank(PAIRS[0][0], [PAIRS[0][1], PAIRS[1][1]]);
    assertClose(t, "ranks", scores, reference("outputs", { folder, texts: PAIRS }).outputs.flat());
  },
  async [NER](t, model, folder) {
    const texts = [
      ...WITH_NAMES,
      `${WITH_NAMES[0]} `.repeat(25),
      ...labelledSentences()
        .map(({ text }) => text)
        .slice(0, 200),
    ];
    const expected = reference("entities", { folder, texts });
    const scores = [];
    for (const [at, text] of texts.entries()) {
      const found = await model.entities(text);
      // Python counts code points.
      const point = (index) => [...text.slice(0, index)].length;
      const spans = found.map(({ label, start, end }) => [label, point(start), point(end)]);
      assert.deepEqual(
        spans,
        expected[at].map((entity) => entity.slice(0, 3)),
        text,
      );
      scores.push(...found.map(({ score }) => score));
    }
    assertClose(
      t,
      `${scores.length} entities' scores`,
      scores,
      expected.flat().map((entity) => entity[3]),
    );

    const long = `${WITH_NAMES[0]} `.repeat(100);
    const people = (await model.entities(long)).filter(({ label }) => label === "PER");
    const names = people.map(({ start, end }) => long.slice(start, end));
    assert.deepEqual(names, Array(100).fill(["Angela Merkel", "Emmanuel Macron"]).flat());
  },
  async [MPNET](t, model, folder) {
    assertClose(t, "embeddings", (await model.embed(TEXTS)).data, reference("embed", { folder, texts: TEXTS }));
  },
};

for (const id of [SST2, RERANKER, NER, MPNET, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]) {
  test(id, async (t) => {
    const folder = await download(id);
    const model = await rlx.loadTextModel(folder);
    t.after(() => model.dispose());
    const texts = [...TEXTS, ...PAIRS];
    const encode = (text, maxLength) =>
      Array.isArray(text)
        ? model.tokenizer.encode(text[0], { pair: text[1], maxLength })
        : model.tokenizer.encode(text, { maxLength });
    const ids = texts.map((text) => encode(text));
    const decoded = ids.map((each) => model.tokenizer.decode(each));
    const cut = texts.map((text) => encode(text, 15));
    assert.deepEqual({ ids, cut, decoded }, reference("tokens", { folder, texts, limit: 15 }));

    // In one padded batch here, and one by one there.
    const { data, shape } = await model.predict(model.preprocess(texts));
    const size = data.length / texts.length;
    const outputs = ids.flatMap(({ length }, at) => [
      ...data.subarray(at * size, at * size + (shape.length === 3 ? length * shape[2] : size)),
    ]);
    assertClose(t, "outputs", outputs, reference("outputs", { folder, texts }).outputs.flat());
    await TASKS[id]?.(t, model, folder);

    const exported = reference("outputs", { folder: folderOf(t, await model.exportFiles()), texts });
    assert.deepEqual(exported.misfits, []);
    assertClose(t, "the export's outputs", outputs, exported.outputs.flat());
  });
}

for (const id of ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50"]) {
  test(id, async (t) => {
    const folder = await download(id);
    const model = await rlx.loadImageModel(folder);
    t.after(() => model.dispose());
    const photos = join(ROOT, "tests/fixtures/photos");
    const paths = readdirSync(photos).map((name) => join(photos, name));
    const expected = reference("pictures", { folder, paths });
    const images = expected.pixels.map(([width, height, bytes]) => ({
      width,
      height,
      data: Buffer.from(bytes, "base64"),
    }));
    const { data } = await model.predict(await model.preprocess(images));
    assertClose(t, "outputs", data, expected.output);
    if (expected.pooled) assertClose(t, "embeddings", (await model.embed(images)).data, expected.pooled);

    const exported = reference("pictures", { folder: folderOf(t, await model.exportFiles()), paths });
    assert.deepEqual(exported.misfits, []);
    assertClose(t, "the export's outputs", data, exported.output);
  });
}

const LABELS = ["bad", "good"];
const DROPOUTS = /dropout/;

test("twenty steps of DistilBERT follow PyTorch's losses", async (t) => {
  const fresh = await rlx.loadTextModel(await download("distilbert/distilbert-base-uncased"), { labels: LABELS });
  const files = await fresh.exportFiles();
  fresh.dispose();
  const config = JSON.parse(Buffer.from(files["config.json"]), (key, value) => (DROPOUTS.test(key) ? 0 : value));
  const folder = folderOf(t, { ...files, "config.json": JSON.stringify(config) });
  const model = await rlx.loadTextModel(folder);
  t.after(() => model.dispose());

  const batches = [...model.batches(labelledSentences().slice(0, 160), { batchSize: 8 })(1)];
  const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adamw", lr: 5e-5 });
  const expected = reference("tune", { folder, batches, held_out: [], lr: 5e-5, dropout: false });
  let worst = 0;
  for (const [at, { x, y }] of batches.entries()) {
    await trainer.step(x, y);
    worst = Math.max(worst, Math.abs((await trainer.loss()) - expected.losses[at]));
  }
  t.diagnostic(`${batches.length} losses, from ${expected.losses[0]} to ${expected.losses.at(-1)}, within ${worst}`);
  assert.deepEqual([batches.length, expected.misfits], [20, []]);
  assert.ok(worst <= 1e-3);
});

test("MiniLM learns real sentences as well as in PyTorch, with dropout", async (t) => {
  const model = await rlx.loadTextModel(await download("sentence-transformers/all-MiniLM-L6-v2"), { labels: LABELS });
  t.after(() => model.dispose());
  const sentences = labelledSentences();
  const [training, heldOut] = [true, false].map((isFirst) =>
    model.batches(
      sentences.filter((_, at) => at % 5 < 2 === isFirst),
      { batchSize: 16 },
    ),
  );
  const [folder, epochs, lr] = [folderOf(t, await model.exportFiles()), [1, 2, 3], 1e-4];
  const batches = epochs.flatMap((epoch) => [...training(epoch)]);
  const expected = reference("tune", { folder, batches, held_out: [...heldOut(1)], lr, dropout: true });

  const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adamw", lr });
  await trainer.fit(training, { epochs: epochs.length });
  const { accuracy } = await trainer.evaluate(heldOut);
  t.diagnostic(`400 sentences, and 600 held out: ${accuracy} right, and ${expected.accuracy} in PyTorch`);
  assert.ok(Math.abs(accuracy - expected.accuracy) <= 0.02);
});
