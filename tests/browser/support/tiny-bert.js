// The files of a BERT small enough to load hundreds of times. tests/fixtures/make/bert.py runs the same one.
import { buildFile, utf8 } from "./safetensors.js";
import { integers, weight } from "./seeded.js";

export const json = (value) => utf8(JSON.stringify(value));

const WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "sat", "##s", ".", ..."abcdefghij"];

/** From the `info` of the fixture's "tiny" case. */
export function tinyBert({ config, shapes }) {
  const weights = Object.entries(shapes).map(([name, shape]) => [name, weight("bert", name, shape)]);
  const tensors = Object.fromEntries(weights);
  const files = {
    "config.json": json(config),
    "model.safetensors": buildFile(tensors),
    "vocab.txt": utf8(`${WORDS.join("\n")}\n`),
  };
  return { config, tensors, files, inputIds: integers("bert/ids", [3, 7], 0, 40) };
}
