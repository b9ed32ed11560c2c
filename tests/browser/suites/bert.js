// BERT against transformers and sentence-transformers. Needs the downloaded models at /models/.
import { assert, assertEqual, assertFails, assertNear, failureOf } from "../support/assert.js";
import { assertMatches, fetchBytes, loadExpected } from "../support/expected.js";
import { i32, using } from "../support/graphs.js";
import { SHARES } from "../support/quantised.js";
import { buildFile } from "../support/safetensors.js";
import { integers } from "../support/seeded.js";
import { json, tinyBert } from "../support/tiny-bert.js";

const MINILM = "/models/sentence-transformers/all-MiniLM-L6-v2/";
const MINILM_BYTES = 90868376;

const row = ({ data, shape }, index) => data.subarray(index * shape.at(-1), (index + 1) * shape.at(-1));
const unit = (vector) => vector.map((x) => x / Math.hypot(...vector));

export default async function (test, { rlx, backend }) {
  const { tiny, tokens, minilm } = await loadExpected("bert");
  const { tensors, files, inputIds } = tinyBert(tiny.info);
  const load = (source, options) => rlx.loadBert(source, { backend, cache: false, ...options });
  const withTiny = (name, body) => test(name, async () => using(await load(files), body));

  // First, because wasm memory never shrinks.
  test("MiniLM is streamed, so wasm memory stays small", async () =>
    using(await load(MINILM), async (bert) => {
      // Only on the CPU do the activations lie in wasm memory.
      await bert.forward({ inputIds: integers("ids", [1, backend === "cpu" ? 128 : 8], 1000, 2000) });
      const ratio = rlx.heapBytes() / MINILM_BYTES;
      assert(ratio < (backend === "cpu" ? 1.5 : 1), `wasm memory is ${ratio} times the weights`);
      return Number(ratio.toFixed(2));
    }));

  test("MiniLM's embeddings, in f32 and f16", async () => {
    const { texts } = minilm.info;
    const { embeddings } = minilm.tensors;
    const before = rlx.memory()[backend];
    const figures = {};
    const fullBytes = await using(await load(MINILM), async (bert) => {
      const bytes = rlx.memory()[backend] - before;
      const actual = await bert.embed(texts);
      assertEqual([actual.shape, bert.hiddenSize, bert.backend], [embeddings.shape, 384, backend]);
      assertNear(actual.data, embeddings.data, 1e-4, "embeddings");
      figures.error = Math.max(...actual.data.map((x, i) => Math.abs(x - embeddings.data[i])));
      return bytes;
    });
    await using(await load(MINILM, { precision: "f16" }), async (bert) => {
      const half = await bert.embed(texts.slice(0, 4));
      const cosine = (i) => row(half, i).reduce((sum, x, k) => sum + x * row(embeddings, i)[k], 0);
      figures.cosine = Math.min(...[0, 1, 2, 3].map(cosine));
      figures.memory = (rlx.memory()[backend] - before) / fullBytes;
      assert(figures.cosine >= 0.9999 && figures.memory <= 0.6, JSON.stringify(figures));
    });
    assertEqual(rlx.memory()[backend], before, "memory after disposing");
    return figures;
  });

  test("MiniLM's embeddings in q8", async () => {
    const { embeddings } = minilm.tensors;
    // A software GPU is slow, and every GPU computes in f32 with the same decoded weights.
    const texts = minilm.info.texts.slice(0, backend === "cpu" ? undefined : 2);
    const before = rlx.memory()[backend];
    return using(await load(MINILM, { precision: "q8" }), async (bert) => {
      const memory = (rlx.memory()[backend] - before) / MINILM_BYTES;
      const actual = await bert.embed(texts);
      const cosines = texts.map((_, i) => row(actual, i).reduce((sum, x, k) => sum + x * row(embeddings, i)[k], 0));
      // A text with no words is two special tokens, whose errors no other token averages out.
      const ofWords = cosines.filter((_, i) => bert.tokenize(texts[i]).length > 2);
      const figures = { cosine: Math.min(...ofWords), empty: Math.min(...cosines), memory };
      assert(figures.cosine >= 0.999 && figures.empty >= 0.998 && memory <= SHARES.q8, JSON.stringify(figures));
      return figures;
    });
  });

  for (const file of ["tokenizer.json", "vocab.txt"]) {
    test(`MiniLM's tokens, from ${file}`, async () => {
      // A tokenizer does not need its own weights, only as many positions.
      const name = "embeddings.position_embeddings.weight";
      const source = {
        "config.json": json({ ...tiny.info.config, max_position_embeddings: 512 }),
        "model.safetensors": buildFile({ ...tensors, [name]: { data: new Float32Array(512 * 24), shape: [512, 24] } }),
      };
      for (const name of [file, "tokenizer_config.json", "sentence_bert_config.json"]) {
        source[name] = await fetchBytes(MINILM + name);
      }
      await using(await load(source), (bert) => {
        tokens.info.texts.forEach((text, i) => assertEqual(bert.tokenize(text), tokens.tensors[i].data, `text ${i}`));
        assertEqual(bert.tokenize("word ".repeat(4e6)).length, 256);
      });
    });
  }

  withTiny("forward takes a mask, token types and positions", async (bert) => {
    assertMatches(await bert.forward({ inputIds }), tiny.tensors.plain, "ids alone");
    const attentionMask = i32(
      [7, 4, 1].flatMap((kept) => [0, 1, 2, 3, 4, 5, 6].map((i) => i < kept)),
      [3, 7],
    );
    const tokenTypeIds = integers("bert/types", [3, 7], 0, 2);
    const positionIds = integers("bert/positions", [3, 7], 0, 20);
    assertMatches(await bert.forward({ inputIds, attentionMask, tokenTypeIds, positionIds }), tiny.tensors.full, "all");
    for (const data of [[...inputIds.data], BigInt64Array.from(inputIds.data, BigInt)]) {
      assertMatches(await bert.forward({ inputIds: { data, shape: [3, 7] } }), tiny.tensors.plain, "other arrays");
    }
  });

  test("checkpoint spellings, extra tensors and unaligned data give the same embeddings", async () => {
    const respell = (name) => `bert.${name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")}`;
    const respelled = {
      "bert.embeddings.position_ids": { dtype: "I64", data: new BigInt64Array(20), shape: [1, 20] },
      "cls.predictions.bias": { data: new Float32Array(40), shape: [40] },
      ...Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [respell(name), tensor])),
    };
    const embed = async (source) => using(await load(source), (bert) => bert.embed("the cats sat."));
    const file = buildFile(respelled, { misalign: 2 });
    assertEqual(await embed({ ...files, "model.safetensors": file }), await embed(files));
  });

  test("embed pools and normalises as the files say, unless told otherwise", async () => {
    const modules = (...kinds) => json(kinds.map((kind) => ({ type: `sentence_transformers.${kind}`, path: kind })));
    const saying = (pooling, ...more) => ({
      ...files,
      "modules.json": modules("Transformer", "Pooling", ...more),
      "Pooling/config.json": json(pooling),
    });
    const hidden = await using(await load(files), (bert) => bert.forward({ inputIds: i32([2, 5, 6, 8, 3], [1, 5]) }));
    const cls = row(hidden, 0);
    const mean = cls.map((_, k) => [0, 1, 2, 3, 4].reduce((sum, i) => sum + row(hidden, i)[k] / 5, 0));
    for (const [source, options, expected] of [
      [files, {}, unit(mean)],
      [files, { pooling: "cls", normalize: false }, cls],
      [saying({ pooling_mode_cls_token: true, pooling_mode_mean_tokens: false }), {}, cls],
      [saying({ pooling_mode: ["cls"] }, "Normalize"), {}, unit(cls)],
      [saying({ pooling_mode: "median" }), { pooling: "mean" }, mean],
      [saying({ pooling_mode: "mean" }, "Dense"), { pooling: "mean" }, mean],
    ]) {
      await using(await load(source), async (bert) => {
        assertNear((await bert.embed("The cats", options)).data, expected, 1e-4);
      });
    }
    for (const [source, word] of [
      [saying({ pooling_mode: "median" }), "median"],
      [saying({}, "Dense"), "Dense"],
    ]) {
      await using(await load(source), (bert) => assertFails(() => bert.embed("cat"), "unsupported", word));
    }
  });

  withTiny("embed keeps the caller's order, reports progress, and can be aborted", async (bert) => {
    const distinct = ["a", "the cat sat. ".repeat(9), "", "b c d e f g h i j", "cats"];
    const texts = Array.from({ length: 600 }, (_, i) => distinct[i % 5]);
    const reports = [];
    const all = await bert.embed(texts, { onProgress: (report) => reports.push(report) });
    assertEqual([all.shape, reports.at(-1)], [[600, 24], { done: 600, total: 600 }]);
    for (const [i, text] of distinct.entries()) {
      const { data } = await bert.embed(text);
      for (let at = i; at < 600; at += 5) assertNear(row(all, at), data, 1e-5, `row ${at}`);
    }
    assertEqual((await bert.embed([])).shape, [0, 24]);
    const controller = new AbortController();
    const options = { signal: controller.signal, onProgress: () => controller.abort("enough") };
    assertEqual(await failureOf(() => bert.embed(texts, options)), "enough");
  });

  test("a new size copies no weights", async () =>
    using(await load(MINILM), async (bert) => {
      await bert.forward({ inputIds: i32([101, 102], [1, 2]) });
      const before = rlx.memory()[backend];
      for (const [batch, length] of [
        [1, 16],
        [2, 8],
        [3, 5],
      ])
        await bert.recompile(batch, length);
      await bert.forward({ inputIds: integers("ids", [3, 5], 1000, 2000) });
      const growth = rlx.memory()[backend] - before;
      assert(growth < MINILM_BYTES / 40, `memory grew by ${growth} bytes`);
    }));

  test("a policy overrides the precision weight by weight", async () => {
    const run = async (options) => using(await load(files, options), (bert) => bert.forward({ inputIds }));
    assertEqual(await run({ precision: "f16", policy: () => "f32" }), await run({}));
    assertEqual(await run({ policy: () => "f16" }), await run({ precision: "f16", policy: () => "f16" }));
    const mixed = await run({ policy: (name) => (name.includes("intermediate") ? "f16" : undefined) });
    const error = assertMatches(mixed, tiny.tensors.plain, "mixed", { tolerance: 1e-2 });
    assert(error > 1e-5, "the policy changed nothing");
    await assertFails(() => run({ precision: "int8" }), "argument", "int8");
  });

  withTiny("bad input is refused, and the model goes on working", async (bert) => {
    await assertFails(() => bert.forward({ inputIds: i32([1, 40], [1, 2]) }), "argument", "40");
    await assertFails(() => bert.forward({ inputIds: i32([1, 2]) }), "shape");
    await assertFails(() => bert.forward({ inputIds, attentionMask: i32([1, 1], [1, 2]) }), "shape");
    await assertFails(() => bert.forward({ inputIds: integers("long", [1, 21], 0, 9) }), ["shape", "limit"], "20");
    await assertFails(() => bert.forward({}), "argument");
    await assertFails(() => bert.embed(["cat", 7]), "argument");
    await assertFails(() => bert.embed("cat", { pooling: "max" }), "argument");
    assertMatches(await bert.forward({ inputIds }), tiny.tensors.plain, "afterwards");
    bert.dispose();
    await assertFails(() => bert.embed("cat"), "disposed");
  });

  test("a model without a tokenizer still runs", async () => {
    const { "vocab.txt": _, ...source } = files;
    await using(await load(source), async (bert) => {
      assertMatches(await bert.forward({ inputIds }), tiny.tensors.plain, "output");
      await assertFails(() => bert.embed("cat"), "unsupported", "vocab.txt");
    });
  });
}
