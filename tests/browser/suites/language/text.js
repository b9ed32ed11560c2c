// Text into and out of a language model: tokenizers, chat templates, stop strings and the files' defaults.
import { assert, assertDiffers, assertEqual, assertFails } from "../../support/assert.js";
import { fetchFile } from "../../support/expected.js";
import { mapValues, using } from "../../support/graphs.js";
import { CASES } from "../../support/language-answers.js";
import { GGUF, LLAMA, collect, ggufOf, warningsOf } from "../../support/language-files.js";
import { patched } from "../../support/patched.js";
import { utf8 } from "../../support/safetensors.js";
import { END, SPECIAL, json, scriptedModel } from "../../support/scripted-model.js";

const { texts: TEXTS, kinds: KINDS } = await (await fetchFile("language-tokenizers.json")).json();
const HELLO = [{ role: "user", content: "Hello" }];
const bytesOf = (text) => Array.from(utf8(text), (byte) => [byte]);

export default function (test, { rlx, backend }) {
  const withModel = async (files, body) => using(await rlx.loadLanguageModel(files, { backend }), body);

  /** Checks that `stream` agrees with `generate`, and gives both. */
  async function both(model, prompt, options) {
    const [result, pieces] = [await model.generate(prompt, options), await collect(model.stream(prompt, options))];
    assertEqual(pieces.join(""), result.text, "the stream");
    return { ...result, pieces };
  }

  /** The messages must give those ids: a second call then finds all but the last in the cache. */
  async function assertPrompt(model, messages, expected) {
    const ids = typeof expected === "string" ? model.tokenizer.encode(expected, { specialTokens: false }) : expected;
    const reports = [];
    await model.generate([...ids, 9], { maxTokens: 1 });
    await model.generate(messages, { maxTokens: 1, onProgress: (progress) => reports.push(progress) });
    assertEqual(reports[0], { promptTokens: ids.length, promptDone: ids.length - 1, newTokens: 0 }, `${expected}`);
  }

  for (const [kind, { definition, metadata, classes, rules }] of Object.entries(KINDS)) {
    test(`${kind}: tokenizer.json gives transformers' ids`, async () => {
      for (const { files, ids, decoded } of classes) {
        const tokenizer = await rlx.loadTokenizer(mapValues({ ...files, "tokenizer.json": definition }, json));
        const actual = TEXTS.map((text) => tokenizer.encode(text));
        const back = ids.map((each) => tokenizer.decode(each, { skipSpecialTokens: true }));
        assertEqual([actual, back], [ids, decoded], JSON.stringify(files));
      }
    });

    test(`${kind}: GGUF metadata gives llama.cpp's ids`, async () => {
      for (const { settings, ids } of rules) {
        const entries = Object.entries({ ...metadata, ...settings });
        const file = ggufOf(Object.fromEntries(entries.map(([key, value]) => [`tokenizer.ggml.${key}`, value])));
        const tokenizer = await rlx.loadTokenizer(file);
        const actual = TEXTS.map((text) => tokenizer.encode(text));
        assertEqual(actual, ids, JSON.stringify(settings));
        assertEqual(tokenizer.decode(ids[3], { skipSpecialTokens: true }), TEXTS[3]);
      }
    });
  }

  test("messages give transformers' ids, from a folder and from a GGUF", async () => {
    const { messages, ids } = CASES.llama.chat;
    for (const files of [LLAMA, GGUF]) await withModel(files, (model) => assertPrompt(model, messages, ids));
  });

  test("the template is found where transformers finds it", async () => {
    const stating = (chat_template) => scriptedModel(["ok"], { settings: { chat_template } });
    const list = [
      { name: "tool_use", template: "tools" },
      { name: "default", template: "{{ messages[0].name }}{% if add_generation_prompt %}?{% endif %}" },
    ];
    for (const [files, expected] of [
      [scriptedModel(["ok"]), "<s>user:Hello</s>assistant:"],
      [stating(list), "Ada?"],
      [{ ...stating(list), "chat_template.jinja": utf8("{{ eos_token }}{{ messages | length }}\n") }, "</s>1"],
    ]) {
      await withModel(files, (model) => assertPrompt(model, [{ ...HELLO[0], name: "Ada" }], expected));
    }
    for (const [template, ...expected] of [
      [undefined, "unsupported", "no chat template"],
      ["{% if %}", "unsupported", "chat template"],
      ["{{ raise_exception('Roles must alternate') }}", "argument", "Roles must alternate"],
    ]) {
      await withModel(stating(template), async (model) => {
        await assertFails(() => model.generate(HELLO), ...expected);
        assertEqual((await model.generate("?")).text, "ok");
      });
    }
  });

  test("a template's line endings and dates are read as in Python", async () => {
    const lines = "{% for m in messages %}\r\n{{ m.content + '\r\n' + '\\r' }}\r\n{% endfor %}\r\n";
    const dates = "\n{{ strftime_now('%d %b %Y, %A %B %-d, %y-%m %H:%M:%S%%') }}";
    const fixed = (Original) =>
      class extends Original {
        constructor() {
          super(2024, 8, 6, 7, 8, 9);
        }
      };
    for (const [chat_template, expected] of [
      [lines, "Hello\n\r\n"],
      [dates, "\n06 Sep 2024, Friday September 6, 24-09 07:08:09%"],
    ]) {
      await withModel(scriptedModel(["ok"], { settings: { chat_template } }), (model) =>
        patched(globalThis, "Date", fixed, () => assertPrompt(model, HELLO, expected)),
      );
    }
  });

  test("a piece is never half a character", async () => {
    const straddling = [[0x61, 0xe6], [0x9d, 0xb1, 0xe4], [0xba], [0xac, 0xc3], [0xa9]];
    await withModel(scriptedModel([...straddling, ...bytesOf("🦙")]), async (model) => {
      const { pieces, tokens, reason } = await both(model, "?");
      assertEqual([pieces, tokens.length, tokens.at(-1), reason], [["a", "東", "京", "é", "🦙"], 10, END, "end"]);
      const cut = await both(model, "?", { maxTokens: 7 });
      assertEqual([cut.text, cut.reason], [model.tokenizer.decode(cut.tokens), "length"]);
    });
  });

  test("the text is the tokenizer's for any bytes", () =>
    withModel(LLAMA, async (model) => {
      const { text, tokens } = await both(model, [7], { temperature: 50, topK: 0, seed: 1, maxTokens: 300 });
      assertEqual(text, model.tokenizer.decode(tokens, { skipSpecialTokens: true }));
    }));

  test("with SentencePiece, a continuation keeps its first space and an answer does not", () =>
    withModel(
      scriptedModel([" one", SPECIAL, " two", ...bytesOf("🦙"), " ", " three"], { kind: "sentencePiece" }),
      async (model) => {
        assertEqual((await both(model, "zero")).pieces, [" one", " two", "🦙", " ", " three"]);
        assertEqual((await both(model, HELLO)).text, "one two🦙  three");
      },
    ));

  test("stop strings are found across tokens, and left out", () =>
    withModel(scriptedModel(["ab", "cab", "cd", SPECIAL, "ef"]), async (model) => {
      for (const [stop, pieces, count, reason] of [
        [["abcd"], ["abc"], 3, "stop"],
        [["ca", "bcab"], ["a"], 2, "stop"],
        [["a"], [], 1, "stop"],
        [["de"], ["ab", "cab", "c"], 5, "stop"],
        [["abx", "efg"], ["abc", "abcd", "ef"], 6, "end"],
        [["<|special|>", "dx"], ["ab", "cab", "c", "d"], 4, "stop"],
      ]) {
        const found = await both(model, "?", { stop });
        assertEqual([found.pieces, found.tokens.length, found.reason], [pieces, count, reason], `${stop}`);
      }
      assertEqual((await both(model, "?", { stop: ["bcx"], maxTokens: 1 })).pieces, ["a", "b"]);
    }));

  test("generation_config.json gives the defaults, with transformers' meaning", async () => {
    const run = (settings, options) =>
      withModel({ ...LLAMA, "generation_config.json": json({ eos_token_id: [], ...settings }) }, async (model) => {
        return (await model.generate([7, 8], { seed: 3, maxTokens: 30, ...options })).tokens;
      });
    const stated = { temperature: 3, top_k: 20, top_p: 0.8, min_p: 0.3, repetition_penalty: 1.5 };
    const options = { temperature: 3, topK: 20, topP: 0.8, minP: 0.3, repetitionPenalty: 1.5 };
    const greedy = await run({ max_length: 5 });
    assertEqual(greedy.length, 30);
    for (const [settings, given, meant] of [
      [{ do_sample: true, ...stated }, {}, options],
      [stated, {}, { repetitionPenalty: 1.5 }],
      [stated, { temperature: 3 }, options],
      [{ do_sample: true }, {}, { temperature: 1, topK: 50 }],
      [
        { do_sample: true, top_k: 2 },
        { temperature: 9, topK: 0 },
        { temperature: 9, topK: 10_000 },
      ],
      [{ do_sample: true, top_k: -1 }, { temperature: 9 }, { temperature: 9, topK: 0 }],
      [{ do_sample: true }, { temperature: 0 }, {}],
    ]) {
      assertEqual(await run(settings, given), await run({}, meant), JSON.stringify([settings, given]));
    }
    assertDiffers(await run({}, { temperature: 9 }), await run({}, { temperature: 9, topK: 0 }), "the default topK");
    assertEqual(await run({ eos_token_id: [1, greedy[4]] }), greedy.slice(0, greedy.indexOf(greedy[4]) + 1));
  });

  test("the files' stop strings and end tokens are obeyed, and other settings are warned of", async () => {
    const settings = { stop_strings: "two", eos_token_id: [SPECIAL], no_repeat_ngram_size: 3, num_beams: 1 };
    const files = { ...scriptedModel(["one ", "two ", SPECIAL, "three"]), "generation_config.json": json(settings) };
    const warnings = await warningsOf(() =>
      withModel(files, async (model) => {
        assertEqual((await model.generate("?", { topP: 0.5 })).text, "one ");
        const { text, reason } = await model.generate("?", { stop: [] });
        assertEqual([text, reason], ["one two ", "end"]);
      }),
    );
    assert(/^.*no_repeat_ngram_size, 3.*\n.*"topP" is ignored.*$/.test(warnings), warnings);
  });
}
