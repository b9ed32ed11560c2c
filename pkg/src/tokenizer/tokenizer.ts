import * as check from "../check.js";
import { fetched } from "../core/fetched.js";
import { RlxError } from "../errors.js";
import { locateGguf } from "../hub/gguf-names.js";
import type { Contents } from "../hub/local.js";
import { optional, withRepository } from "../hub/repository.js";
import { watchArguments } from "../ignored.js";
import { LOAD_OPTIONS } from "../model/loading.js";
import type { LoadOptions, Source } from "../types.js";
import type { Encoder } from "./encoder.js";
import { type ModelConfig, loadEncoder } from "./files.js";

/** Turns text into a model's token ids, and back, as transformers' AutoTokenizer does. */
export class Tokenizer {
  readonly #encoder: Encoder;

  /** @internal */
  constructor(encoder: Encoder) {
    this.#encoder = encoder;
  }

  /** With the special tokens by default. Nothing is cut without a `maxLength`, which counts those too. */
  encode(text: string, options: { pair?: string; specialTokens?: boolean; maxLength?: number } = {}): number[] {
    const { pair, specialTokens = true, maxLength } = check.only(options, "pair specialTokens maxLength");
    const texts = [check.text(text, "the text")];
    // As in transformers, an empty second text is none.
    if (pair !== undefined && pair !== "") texts.push(check.text(pair, "pair"));
    const limit = maxLength === undefined ? Infinity : check.whole(maxLength, "maxLength");
    return this.#encoder.encode(texts, limit, check.flag(specialTokens, "specialTokens")).ids;
  }

  decode(ids: ArrayLike<number>, options: { skipSpecialTokens?: boolean } = {}): string {
    const { skipSpecialTokens = false } = check.only(options, "skipSpecialTokens");
    check.expect(Array.isArray(ids) || ArrayBuffer.isView(ids), "the ids", "an array", ids);
    const list = Array.from(ids, (id) => check.whole(id, "each id"));
    return this.#encoder.decode(list, check.flag(skipSpecialTokens, "skipSpecialTokens"));
  }
}

watchArguments(Tokenizer.prototype, { encode: 2, decode: 2 });

/** @internal */
export function noVocabulary(): RlxError {
  return new RlxError("unsupported", "the files have no tokenizer: neither tokenizer.json, vocab.txt nor vocab.json");
}

/** @internal */
export async function loadTokenizer(
  source: Source | Contents,
  options: LoadOptions & { file?: string } = {},
): Promise<Tokenizer> {
  check.only(options, `${LOAD_OPTIONS} file`);
  const { folder, files } = await locateGguf(source, options, /^(tokenizer\.json|vocab\.(txt|json))$/);
  return withRepository(folder, options, async (repository) => {
    if (files.length > 0) {
      const { readGgufEncoder } = await fetched(import("./gguf.js"));
      const encoder = await readGgufEncoder(repository, files[0]);
      if (!encoder) throw new RlxError("unsupported", `${files[0]} has no tokenizer`);
      return new Tokenizer(encoder);
    }
    const config = await optional(repository.json<ModelConfig>("config.json"));
    const encoder = await loadEncoder(repository, config ?? {});
    if (encoder) return new Tokenizer(encoder);
    // With no config either, the source is likely to be wrong, and this error says where it was looked for.
    if (!config) await repository.json("tokenizer.json");
    throw noVocabulary();
  });
}
