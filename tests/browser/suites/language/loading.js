// loadLanguageModel's sources and options, and the files that it must refuse. Needs the mock hub.
import { assert, assertDiffers, assertEqual, assertFails, failureOf } from "../../support/assert.js";
import { using } from "../../support/graphs.js";
import { GGUF, LLAMA, PARTS, collect, replaced } from "../../support/language-files.js";
import { publish, takeRequests } from "../../support/mock-hub.js";
import { buildFile } from "../../support/safetensors.js";
import { json } from "../../support/scripted-model.js";
import { parsed } from "../../support/tiny-hub.js";

const PROMPT = [5, 80, 270, 31];
const [FIRST, SECOND, THIRD] = Object.keys(PARTS);
const asFiles = (record) => Object.entries(record).map(([name, bytes]) => new File([bytes], name));
const without = (record, ...names) =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !names.includes(key)));
const configured = (changes) => ({ ...LLAMA, "config.json": json({ ...parsed(LLAMA["config.json"]), ...changes }) });

export default function (test, { rlx, backend }) {
  const load = (source, options) => rlx.loadLanguageModel(source, { backend, hubUrl: "/mock", ...options });
  const logitsOf = async (source, options) => using(await load(source, options), (model) => model.logits(PROMPT));
  const requested = async () => (await takeRequests()).map(({ path }) => path.split("/").at(-1));
  const { tensors } = rlx.readSafetensors(LLAMA["model.safetensors"]);

  async function assertRefused(source, options, ...expected) {
    const before = rlx.memory()[backend];
    await assertFails(() => load(source, options), ...expected);
    assertEqual(rlx.memory()[backend], before, "the memory after a failed load");
  }

  test("a folder loads from the hub, the cache, a URL, Files and shards, at q8 by default", async () => {
    const expected = await logitsOf(LLAMA, { precision: "q8" });
    const { id, url } = await publish(LLAMA);
    const loaded = {};
    assertEqual(await logitsOf(id, { onProgress: (progress) => (loaded[progress.file] = progress) }), expected);
    const { length } = LLAMA["model.safetensors"];
    assertEqual(loaded["model.safetensors"], { file: "model.safetensors", loaded: length, total: length });
    await takeRequests();
    assertEqual(await logitsOf(id), expected);
    assertEqual(await requested(), [], "the second load's requests");

    const names = Object.keys(tensors);
    const shardOf = (name) => `part-${names.indexOf(name) % 2}.safetensors`;
    const shard = (file) => buildFile(without(tensors, ...names.filter((name) => shardOf(name) !== file)));
    const sharded = {
      ...without(LLAMA, "model.safetensors"),
      "model.safetensors.index.json": json({
        weight_map: Object.fromEntries(names.map((name) => [name, shardOf(name)])),
      }),
      ...Object.fromEntries(names.slice(0, 2).map((name) => [shardOf(name), shard(shardOf(name))])),
    };
    for (const source of [url, asFiles({ ...LLAMA, "other.gguf": GGUF }), sharded]) {
      assertEqual(await logitsOf(source), expected);
    }
    const bytesAt = async (precision) => using(await load(LLAMA, { precision }), () => rlx.memory()[backend]);
    assert((await bytesAt(undefined)) < (await bytesAt("f32")), "the default is no smaller than f32");
  });

  test("a tied table may be stored under the head's name, and spare tensors are skipped", async () => {
    const table = "model.embed_tokens.weight";
    const renamed = { ...without(tensors, table), "lm_head.weight": tensors[table] };
    const spare = { "model.layers.0.self_attn.rotary_emb.inv_freq": { shape: [8], data: new Float32Array(8) } };
    const file = buildFile({ ...spare, ...renamed }, { metadata: { [table]: "lm_head.weight" } });
    for (const tie_word_embeddings of [true, false]) {
      assertEqual(
        await logitsOf({ ...configured({ tie_word_embeddings }), "model.safetensors": file }),
        await logitsOf(LLAMA),
      );
    }
  });

  test("a GGUF loads by file, URL, Blob, bytes or list, and is cached", async () => {
    const expected = await logitsOf(new Blob([GGUF]));
    const { id, url } = await publish({ "a%20b.gguf": GGUF });
    assertEqual(await logitsOf(id, { file: "a b.gguf" }), expected);
    assertEqual(await logitsOf(id, { file: "a b.gguf" }), expected);
    assertEqual(await requested(), ["a%20b.gguf"]);
    const list = asFiles({ "m.GGUF": GGUF, "README.md": json("") });
    for (const source of [`${url}a%20b.gguf?download=true`, GGUF, list, URL.createObjectURL(new Blob([GGUF]))]) {
      assertEqual(await logitsOf(source), expected);
    }
    await assertRefused(id, {}, "network", "config.json", "option file");
    await assertRefused({ "a.gguf": GGUF, "b.gguf": GGUF }, {}, "argument", "a.gguf, b.gguf", "option file");
    assertEqual(await logitsOf({ "a.gguf": GGUF, "b.gguf": json("") }, { file: "a.gguf" }), expected);
  });

  test("a split GGUF is found from any part, and its parts are checked before any weights come", async () => {
    const expected = await logitsOf(asFiles(PARTS).reverse());
    assertEqual(await logitsOf((await publish(PARTS)).url + SECOND), expected);
    const onProgress = () => assert(false, "weights were read");
    const { id } = await publish(without(PARTS, THIRD));
    await assertRefused(id, { file: FIRST, onProgress }, "network", THIRD);
    await assertRefused({ ...PARTS, [THIRD]: PARTS[SECOND] }, { onProgress }, "format", THIRD, "part 2 of 3");
    await assertRefused({ ...PARTS, [THIRD]: PARTS[THIRD].slice(0, -100) }, { onProgress }, "format", THIRD, "cut off");
    await assertRefused(new Blob([PARTS[FIRST]]), {}, "format", "part 1 of 3", "-00001-of-00003.gguf");
  });

  test("a file that is cut off says so, before its weights where its size is known", async () => {
    for (const length of [3, 30, 2000]) await assertRefused(GGUF.slice(0, length), {}, "format", "cut off");
    const short = GGUF.length - 1000;
    await assertRefused(GGUF.slice(0, short), {}, "format", `cut off: the file has ${short} bytes`);
    const weights = LLAMA["model.safetensors"].slice(0, -1);
    await assertRefused({ ...LLAMA, "model.safetensors": weights }, {}, "format", "cut off: the file has");

    const { id, put } = await publish({});
    await put("m.gguf", GGUF, { cut: short });
    await assertRefused(id, { file: "m.gguf" }, "network", "m.gguf", "cut off");
    await put("m.gguf", GGUF);
    assertEqual(await logitsOf(id, { file: "m.gguf" }), await logitsOf(GGUF));
  });

  test("what is wrong with the settings or the tokenizer is found before the weights are asked for", async () => {
    const tokenizer = json({ ...parsed(LLAMA["tokenizer.json"]), normalizer: { type: "Nmt" } });
    for (const [files, options, ...expected] of [
      [configured({ model_type: "mamba", architectures: ["MambaForCausalLM"] }), {}, "unsupported", "mamba"],
      [
        configured({ hidden_size: 8192, num_attention_heads: 64, intermediate_size: 28672, num_hidden_layers: 80 }),
        {},
        "limit",
      ],
      [LLAMA, { contextLength: 2000 }, ["argument", "limit"], "1024"],
      [{ ...LLAMA, "tokenizer.json": tokenizer }, {}, "unsupported", "Nmt"],
      [{ ...LLAMA, "generation_config.json": json({ top_p: 7 }) }, {}, "format", "generation_config.json", "top_p"],
    ]) {
      await assertRefused((await publish(files)).id, options, ...expected);
      assert(!(await requested()).includes("model.safetensors"), `the weights were asked for, with ${expected}`);
    }
    await assertRefused(replaced(GGUF, "gpt-2", "gpt-9"), {}, "unsupported", "gpt-9");
    await assertRefused(replaced(GGUF, "gpt2", "rwkv"), {}, "unsupported", "rwkv");
    await assertRefused(LLAMA["model.safetensors"], {}, "format", /GGUF/i);
    const missing = buildFile(without(tensors, "model.norm.weight"));
    await assertRefused({ ...LLAMA, "model.safetensors": missing }, {}, "format", "norm.weight");
  });

  test("options are obeyed or refused", async () => {
    await using(await load(LLAMA, { contextLength: 50 }), (model) => {
      assertEqual([model.contextLength, model.backend], [50, backend]);
    });
    await assertRefused(GGUF, { precision: "q8" }, "argument", "precision", "GGUF");
    await assertRefused(GGUF, { file: "other.gguf" }, "argument", "file");
    await assertRefused(LLAMA, { contextLength: 2 ** 32 + 8 }, "limit", "contextLength");
    for (const [name, value] of Object.entries({
      precision: "q2",
      contextLength: 0,
      policy() {},
      seed: 0.5,
      file: 1,
    })) {
      await assertRefused(LLAMA, { [name]: value }, "argument", name);
    }
    const sampled = async (seed) =>
      using(await load(LLAMA, { seed }), (model) => model.generate(PROMPT, { temperature: 2, maxTokens: 20 }));
    assertEqual(await sampled(4), await sampled(4));
    assertDiffers(await sampled(undefined), await sampled(undefined), "two loads with no seed");
  });

  test("an abort in the weights frees everything", async () => {
    const { id, put } = await publish(LLAMA);
    await put("model.safetensors", LLAMA["model.safetensors"], { cut: 100_000, stall: true });
    const [controller, before] = [new AbortController(), rlx.memory()[backend]];
    const onProgress = ({ file, loaded }) => {
      if (file === "model.safetensors" && loaded === 100_000) setTimeout(() => controller.abort("enough"), 20);
    };
    assertEqual(await failureOf(() => load(id, { signal: controller.signal, onProgress })), "enough");
    assertEqual(rlx.memory()[backend], before);
  });

  test("with no tokenizer, a model takes token ids only", async () => {
    await using(await load(without(LLAMA, "tokenizer.json", "tokenizer_config.json")), async (model) => {
      assertEqual((await model.generate(PROMPT, { maxTokens: 3 })).tokens.length, 3);
      for (const use of [() => model.generate("cat"), () => collect(model.stream(PROMPT)), () => model.tokenizer]) {
        await assertFails(use, "unsupported", "no tokenizer");
      }
    });
  });
}
