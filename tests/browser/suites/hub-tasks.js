// classify, rank, entities and embed, against transformers' pipelines and sentence-transformers, on small models.
import { assert, assertEqual, assertFails, assertNear, failureOf } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { using } from "../support/graphs.js";
import { integers } from "../support/seeded.js";
import { PAIRS, TEXTS, casesOf, filesOf, tasks } from "../support/tiny-hub.js";

const column = (scored, key) => scored.flat().map((each) => each[key]);

function photoOf([height, width]) {
  const { data } = integers(`photo/${height}`, [height, width, 4], 0, 256);
  return { width, height, data: Uint8ClampedArray.from(data, (level, at) => (at % 4 === 3 ? 255 : level)) };
}

export default function (test, { rlx, backend }) {
  const withModel = async (info, body) => using(await rlx.loadTextModel(filesOf(info), { backend }), body);

  for (const [name, { info, tensors }] of casesOf("classify")) {
    test(`classify and rank: ${name}`, () =>
      withModel(info, async (model) => {
        const scored = await model.classify([...TEXTS.slice(0, 5), PAIRS[0], [TEXTS[0], ""]]);
        assertEqual(column(scored, "label"), column(info.scored, "label"));
        assertNear(column(scored, "score"), column(info.scored, "score"), 1e-5, "scores");
        const rank = () => model.rank(TEXTS[0], TEXTS.slice(2, 5));
        if (model.labels.length === 1) assertNear(await rank(), tensors.ranks.data, 1e-5, "ranks");
        else await assertFails(rank, "unsupported", "rank", "3 scores");
      }));
  }

  for (const [name, { info }] of casesOf("entities")) {
    test(`entities: ${name}`, () =>
      withModel(info, async (model) => {
        for (const [at, text] of info.texts.entries()) {
          const found = await model.entities(text);
          const spans = found.map(({ label, start, end }) => [label, text.slice(start, end)]);
          // For SentencePiece, the pipeline's span takes in the space before a word.
          assertEqual(
            spans,
            info.entities[at].map(([label, words]) => [label, words.trim()]),
            text,
          );
          assertNear(
            column(found, "score"),
            info.entities[at].map((entity) => entity[2]),
            1e-5,
            "scores",
          );
        }
        assertEqual([await model.entities(""), await model.entities(" \n")], [[], []]);
      }));
  }

  test("entities labels each word of a long text once", () =>
    withModel(tasks["entities: bert"].info, async (model) => {
      const weight = { data: new Float32Array(5 * 16), shape: [5, 16] };
      model.setWeights({ "classifier.weight": weight, "classifier.bias": { data: [0, 9, 0, 0, 0], shape: [5] } });
      const words = Array.from({ length: 900 }, (_, at) => ["cat", "🚀", "Zürich", "r".repeat(at % 100 || 1)][at % 4]);
      const text = words.join(" \n");
      assertEqual(
        (await model.entities(text)).map(({ start, end }) => text.slice(start, end)),
        words,
      );
    }));

  for (const [name, { info, tensors }] of casesOf("embed")) {
    test(`embed: ${name}`, () =>
      withModel(info, async (model) => {
        assertMatches(await model.embed(TEXTS), tensors.usual, "usual");
        assertMatches(await model.embed(TEXTS, { normalize: true }), tensors.normalised, "normalised");
        assertMatches(await model.embed(TEXTS, { prompt: "on " }), tensors.prompted, "prompted");
        if (model.prompts.document)
          assertMatches(await model.embed(TEXTS, { prompt: "document" }), tensors.prompted, "named");
        assertEqual((await model.embed([])).shape, [0, tensors.usual.shape[1]]);

        const tokens = { shape: ["length"], dtype: "i32" };
        const options = { backend, inputs: { inputIds: tokens, attentionMask: tokens, tokenTypeIds: tokens } };
        await using(
          rlx.model((x) => model.pool(model.call(x), x.attentionMask), options),
          async (outer) => {
            assertMatches(await outer.predict(model.preprocess(TEXTS)), tensors.usual, "inside another model");
          },
        );
        await using(await rlx.loadTextModel(await model.exportFiles(), { backend }), async (again) => {
          assertMatches(await again.embed(TEXTS), tensors.usual, "exported");
        });
        await using(await rlx.loadBert(filesOf(info), { backend }), async (bert) => {
          if (name === "Dense") await assertFails(() => bert.embed(TEXTS), "unsupported", "Dense", "loadTextModel");
          else assertMatches(await bert.embed(TEXTS), tensors.usual, "through loadBert");
        });
      }));
  }

  for (const [name, { info, tensors }] of casesOf("pictures")) {
    test(`pictures: ${name}`, async () =>
      using(await rlx.loadImageModel(filesOf(info), { backend }), async (model) => {
        const photos = info.sizes.map(photoOf);
        assertMatches(await model.preprocess(photos), tensors.pixels, "pixels");
        if (!tensors.scores) return;
        assertMatches(await model.embed(photos), tensors.features, "features");
        assertEqual((await model.embed([])).shape, [0, tensors.features.shape[1]]);
        const best = (await model.classify(photos, { top: 2 })).map((scored, at) => {
          const expected = [...tensors.scores.data.subarray(3 * at, 3 * at + 3)];
          assertNear(
            column(scored, "score"),
            scored.map(({ label }) => expected[model.labels.indexOf(label)]),
            1e-5,
          );
          assertNear(column(scored, "score"), expected.sort((a, b) => b - a).slice(0, 2), 1e-5);
          return scored[0];
        });
        assertEqual(best.length, 3);
        await assertFails(() => model.classify([...photos, "cat.jpg"]), "argument", "classify: image 3");
      }));
  }

  test("a task that the head cannot do is refused, as is bad input", async () => {
    await withModel(tasks["embed: prompts"].info, async (model) => {
      assertEqual(model.labels, []);
      await assertFails(() => model.classify(["cat"]), "unsupported", "classify", "BertModel", "labels");
      await assertFails(() => model.rank("cat", ["dog"]), "unsupported", "rank");
      await assertFails(() => model.entities("cat"), "unsupported", "entities");
      await assertFails(() => model.batches([{ text: "cat", label: "a" }]), "unsupported", "batches");
      await assertFails(() => model.lastLayers(0), "unsupported", "no head");
      await assertFails(() => model.embed("cat", { promptName: "query" }), "argument", "promptName");
    });
    await withModel(tasks["entities: bert"].info, (model) =>
      assertFails(() => model.classify(["cat"]), "unsupported", "each token"),
    );
    await withModel(tasks["classify: one of three"].info, async (model) => {
      await assertFails(() => model.classify("cat"), "argument", "array");
      await assertFails(() => model.classify(["cat", ["a", "b", "c"]]), "argument", "text 1");
      await assertFails(() => model.classify([["a", "", "c"]]), "argument", "text 0");
      await assertFails(() => model.entities("cat"), "unsupported", "entities");
      assertEqual(await model.classify([]), []);

      const controller = new AbortController();
      const options = { signal: controller.signal, onProgress: () => controller.abort("enough") };
      assertEqual(await failureOf(() => model.classify(Array(200).fill(TEXTS[5]), options)), "enough");
      assert((await model.classify(["cat ".repeat(1e5)]))[0].length === 3, "a long text is cut");
      model.dispose();
      for (const call of [() => model.classify([]), () => model.embed([]), () => model.exportFiles()]) {
        await assertFails(call, "disposed");
      }
    });
  });
}
