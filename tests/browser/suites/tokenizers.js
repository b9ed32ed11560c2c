// loadTokenizer against transformers' AutoTokenizer, on small vocabularies.
import { assertEqual, assertFails } from "../support/assert.js";
import { LIMIT, PAIRS, TEXTS, casesOf, encoded, vocabularies } from "../support/tiny-hub.js";

export default function (test, { rlx }) {
  const load = (type, files) =>
    rlx.loadTokenizer(encoded({ ...vocabularies[type], "config.json": { model_type: type }, ...files }));

  for (const [name, { info }] of casesOf("tokenizer")) {
    test(name, async () => {
      const tokenizer = await load(info.files["config.json"].model_type, info.files);
      const ids = TEXTS.slice(0, 5).map((text) => tokenizer.encode(text));
      const actual = {
        ids,
        cut: [[TEXTS[5]], ...PAIRS].map(([text, pair]) => tokenizer.encode(text, { pair, maxLength: LIMIT })),
        decoded: ids.map((each, at) => tokenizer.decode(Int32Array.from(each), { skipSpecialTokens: at === 4 })),
        bare: tokenizer.encode(PAIRS[0][0], { pair: PAIRS[0][1], specialTokens: false }),
      };
      assertEqual(actual, info.answers);
    });
  }

  test("little of a long text is read, with or without spaces", async () => {
    for (const type of ["bert", "roberta", "xlm-roberta"]) {
      const tokenizer = await load(type);
      for (const unit of ["東京は日本", "the cat "]) {
        const long = unit.repeat(1e6);
        const { replace, matchAll } = String.prototype;
        let longest = 0;
        const watching = (method) =>
          function (...given) {
            longest = Math.max(longest, this.length);
            return method.apply(this, given);
          };
        Object.assign(String.prototype, { replace: watching(replace), matchAll: watching(matchAll) });
        try {
          const start = tokenizer.encode(unit.repeat(100)).slice(0, 63);
          assertEqual(tokenizer.encode(long, { maxLength: 64 }).slice(0, -1), start, type);
        } finally {
          Object.assign(String.prototype, { replace, matchAll });
        }
        assertEqual(longest > 0 && longest < 20000, true, `${type} read ${longest} characters`);
      }
    }
  });

  test("what cannot be obeyed is refused by name", async () => {
    const settings = (values) => ({ "tokenizer_config.json": values });
    const described = (changes) => ({
      ...settings({ tokenizer_class: "PreTrainedTokenizerFast" }),
      "tokenizer.json": { ...JSON.parse(vocabularies["xlm-roberta"]["tokenizer.json"]), ...changes },
    });
    for (const [files, word] of [
      [settings({ tokenizer_class: "BertJapaneseTokenizer" }), "BertJapaneseTokenizer"],
      [{ "config.json": { model_type: "bert", tokenizer_class: "PhobertTokenizer" } }, "PhobertTokenizer"],
      [settings({ tokenizer_class: "XLMRobertaTokenizer" }), "tokenizer.json"],
      [settings({ truncation_side: "middle" }), "truncation_side"],
      [described({ normalizer: { type: "Nmt" } }), "Nmt"],
      [
        described({ pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithNext" } }),
        "MergedWithNext",
      ],
    ]) {
      await assertFails(() => load("bert", files), "unsupported", word);
    }
    await assertFails(() => load("bert", { "tokenizer.json": {} }), "format", "tokenizer.json");
    await assertFails(() => load("bert", { "vocab.txt": "a\nb\n" }), "format", "[UNK]");
    await assertFails(() => rlx.loadTokenizer({}), "argument", "tokenizer.json");
  });

  test("bad arguments are refused", async () => {
    const tokenizer = await load("bert");
    await assertFails(() => tokenizer.encode(["cat"]), "argument", "string");
    await assertFails(() => tokenizer.encode("cat", { max_length: 4 }), "argument", "maxLength");
    await assertFails(() => tokenizer.encode("cat", { pair: "dog", maxLength: 2 }), "argument", "3 special tokens");
    await assertFails(() => tokenizer.decode("7"), "argument", "array");
    await assertFails(() => tokenizer.decode([-1]), "argument", "-1");
    assertEqual([tokenizer.decode([]), tokenizer.decode([7, 9999])], ["", "cat"]);
  });
}
