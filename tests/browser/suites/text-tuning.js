// A text model's `batches`, and training on them.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { using } from "../support/graphs.js";
import { filesOf, tasks } from "../support/tiny-hub.js";

const ADAM = { loss: "crossEntropy", optimizer: "adam", lr: 0.01 };
const EXAMPLES = Array.from({ length: 90 }, (_, at) => ({
  text: `${at % 2 ? "cat" : "dog"} ${"on the ".repeat(at % 30)}${at}`,
  label: at % 2 ? "cats" : "dogs",
}));

/** Each example as its label and its tokens, in the order in which they come. */
const rowsOf = (batches) =>
  [...batches].flatMap(({ x: { inputIds, attentionMask }, y }) => {
    const length = inputIds.shape[1];
    const tokens = (row) => inputIds.data.filter((_, at) => Math.floor(at / length) === row && attentionMask.data[at]);
    return Array.from(y.data, (label, row) => `${label}: ${tokens(row)}`);
  });

export default function (test, { rlx, backend }) {
  const withModel = (name, from, options, body) =>
    test(name, async () => using(await rlx.loadTextModel(filesOf(tasks[from].info), { backend, ...options }), body));
  const withClassifier = (name, body) => withModel(name, "embed: prompts", { labels: ["dogs", "cats"] }, body);

  withClassifier("every epoch has every example once, in the same few shapes", (model) => {
    const batches = model.batches(EXAMPLES, { batchSize: 8 });
    const all = EXAMPLES.map(({ text }, at) => `${at % 2}: ${model.tokenizer.encode(text)}`).sort();
    const shapesOf = (epoch) => [...batches(epoch)].map(({ x }) => x.inputIds.shape.join("x")).sort();
    for (const epoch of [1, 2]) assertEqual(rowsOf(batches(epoch)).sort(), all);
    assertEqual(shapesOf(2), shapesOf(1));
    assertEqual([...new Set(shapesOf(1))], ["2x64", "8x16", "8x32", "8x48", "8x64"]);
    assertEqual(rowsOf(batches(1)), rowsOf(batches(1)));
    assertDiffers(rowsOf(batches(1)), rowsOf(batches(2)), "the order");
    const ordered = model.batches(EXAMPLES, { shuffle: false, maxLength: 10 });
    assertEqual(rowsOf(ordered(1)), rowsOf(ordered(2)));
    assertEqual(
      [...ordered(1)].map(({ x }) => x.inputIds.shape),
      [
        [32, 10],
        [32, 10],
        [26, 10],
      ],
    );
  });

  withClassifier("a fresh head learns, and its export classifies the same", async (model) => {
    const trainer = model.trainer(ADAM);
    await trainer.fit(model.batches(EXAMPLES, { batchSize: 16 }), { epochs: 15 });
    assertEqual((await trainer.evaluate(model.batches(EXAMPLES))).accuracy, 1);
    const texts = ["cat on the 7", "dog on the on the 8"];
    const scored = await model.classify(texts);
    assertEqual(
      scored.map(([best]) => best.label),
      ["cats", "dogs"],
    );
    await using(await rlx.loadTextModel(await model.exportFiles(), { backend }), async (again) => {
      assertEqual(await again.classify(texts), scored);
    });
  });

  withClassifier("a bad example is refused by its number", async (model) => {
    for (const [example, word] of [
      [{ text: "cat", label: "Cats" }, '"dogs", "cats"'],
      [{ label: "cats" }, "text"],
      [null, "object"],
    ]) {
      await assertFails(() => model.batches([EXAMPLES[0], example]), "argument", "example 1", word);
    }
    await assertFails(() => model.batches([]), "argument", "at least one");
    await assertFails(() => model.batches(EXAMPLES, { maxLength: 129 }), "argument", "128");
  });

  withModel("a reranker learns scores for pairs", "classify: one score", {}, async (model) => {
    const examples = [0.5, -2].map((label, at) => ({ text: ["the cat", ["on the mat", "in layers"][at]], label }));
    await model.trainer({ ...ADAM, loss: "mse" }).fit(model.batches(examples), { epochs: 150 });
    assertNear(await model.rank("the cat", ["on the mat", "in layers"]), [0.5, -2], 0.05);
    await assertFails(() => model.batches([{ text: "cat", label: "relevance" }]), "argument", "a number");
  });

  withModel("a multi-label head takes lists", "classify: multi-label", {}, (model) => {
    const examples = [["sad", "glad"], "calm", []].map((label) => ({ text: "the", label }));
    const [{ y }] = model.batches(examples, { shuffle: false })(1);
    assertEqual(y, { data: [1, 0, 1, 0, 1, 0, 0, 0, 0], shape: [3, 3] });
  });

  withModel("an entity that shares its word is refused", "entities: roberta", {}, async (model) => {
    const batches = (...spans) =>
      model.batches([
        { text: "cat(dog) (sea)", entities: spans.map(([start, end]) => ({ start, end, label: "PET" })) },
      ]);
    assertEqual(
      [...batches([0, 3], [10, 13])(1)][0].y.data.filter((label) => label >= 0),
      [1, 1],
    );
    await assertFails(() => batches([0, 3], [4, 7]), "argument", "example 0", '"dog"');
    await assertFails(() => batches([4, 7]), "argument", "starts no word");
    await assertFails(() => model.batches([{ text: "cat", entities: [] }], { maxLength: 2 }), "argument", "maxLength");
  });

  test("a regression head takes a number for each score", async () => {
    const files = filesOf(tasks["classify: one of three"].info, { problem_type: "regression" });
    await using(await rlx.loadTextModel(files, { backend }), async (model) => {
      assertEqual([...model.batches([{ text: "cat", label: [1, 0.5, -2] }])(1)][0].y.data, [1, 0.5, -2]);
      await assertFails(() => model.batches([{ text: "cat", label: "calm" }]), "argument", "3 numbers");
    });
  });

  const TAGGER = { labels: ["O", "B-PET", "I-PET"], task: "entities" };
  withModel("a head for tokens learns entities", "embed: prompts", TAGGER, async (model) => {
    const text = "the cat dogs sat on cat";
    const entities = [
      [20, 23],
      [4, 12],
    ].map(([start, end]) => ({ start, end, label: "PET" }));
    const batches = model.batches([{ text, entities }]);
    assertEqual([...batches(1)][0].y.data.slice(0, 10), [-100, 0, 1, 2, -100, 0, 0, 1, -100, -100]);
    await model.trainer(ADAM).fit(batches, { epochs: 40 });
    assertEqual(
      (await model.entities(text)).map(({ start, end }) => text.slice(start, end)),
      ["cat dogs", "cat"],
    );
    const outside = [{ text, entities: [{ start: 20, end: 99, label: "PET" }] }];
    await assertFails(() => model.batches(outside), "argument", "example 0", "99");
  });

  withModel("a loss on pooled vectors trains the Dense modules", "embed: Dense", {}, async (model) => {
    const loss = (hidden, _, __, { attentionMask }) => model.pool(hidden, attentionMask).slice(1, 0, 1).mean().neg();
    const trainer = model.trainer({ ...ADAM, loss, trainable: model.lastLayers(0) });
    await trainer.fit({ x: model.preprocess(["the cat"]) }, { epochs: 60 });
    await using(await rlx.loadTextModel(await model.exportFiles(), { backend }), async (again) => {
      const [first] = (await again.embed("the cat")).data;
      assert(first > 0.99, `the first number is ${first}`);
    });
  });
}
