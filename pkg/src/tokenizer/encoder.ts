// Text to token ids and back. @huggingface/tokenizers has the models (WordPiece, BPE and Unigram) and the decoders.
import { ByteLevelDecoder, Tokenizer } from "@huggingface/tokenizers";
import { RlxError } from "../errors.js";
import { type Find, type Section, finderOf } from "./added.js";
import { type AddedToken, type Definition, stepsOf, unsupported } from "./definition.js";
import { type Normalize, normalizerOf } from "./normalize.js";
import { type Split, splitterOf } from "./split.js";
import { type Slot, type Templates, templatesOf } from "./template.js";

export interface Habits {
  /** The model's length limit, as the tokenizer's files give it. */
  limit?: number;
  /** Whether a text that is too long loses its start, and not its end. */
  keepsEnd: boolean;
  givesTypes: boolean;
  /** Whether decoding takes out the space before punctuation. */
  cleansUp: boolean;
  /** Whether a special token's spelling in a text is ordinary text. */
  splitsSpecial: boolean;
  /** The special tokens' spellings, by names such as "bos_token". */
  roles: Record<string, string>;
}

/** A model's input. */
export interface Sequence {
  ids: number[];
  types: number[];
}

/** What the model takes at once, such as a word; or an added token. */
export interface Piece {
  /** Normalised, and as the model spells it. */
  text: string;
  token?: AddedToken;
}

/** More than a token takes in nearly any text. */
const CHARACTERS_PER_TOKEN = 8;
/** Cutting a text changes the tokens near the cut. WordPiece's reach furthest, to 100. */
const TOKENS_NEAR_A_CUT = 128;
/** A longer piece is cut, which bounds the library's memory and its depth of stack. */
const LONGEST_PIECE = /[^]{1,20000}/gu;

export class Encoder {
  readonly habits: Habits;
  readonly normalize: Normalize;
  /** Finds the added tokens that are not normalised. */
  readonly sections: Find;
  /** Whether its pieces are words, as WordPiece's are. */
  readonly knowsWords: boolean;
  readonly #normalizedSections: Find;
  readonly #split: Split;
  readonly #library: Tokenizer;
  readonly #templates: Templates;
  readonly #added: Map<number, AddedToken>;
  readonly #bytes?: ByteLevelDecoder;

  constructor(definition: Definition, habits: Habits) {
    const { model, decoder = null, added_tokens: added = [] } = definition;
    const isUnigram = Array.isArray(model.vocab);
    if (model.dropout) throw unsupported("dropout");
    if (isUnigram && model.byte_fallback) throw unsupported("byte_fallback, in a Unigram model,");
    if (model.merges && model.continuing_subword_prefix)
      throw unsupported("continuing_subword_prefix, in a BPE model,");
    const unused = { normalizer: null, pre_tokenizer: null, post_processor: null, added_tokens: [] };
    this.#library = new Tokenizer({ ...unused, model, decoder }, { unk_token: model.unk_token });
    if (model.ranks) {
      const ranks = (model.merges as string[][]).map((pair, at) => [JSON.stringify(pair), model.ranks![at]] as const);
      Object.assign(this.#library.model!, { bpe_ranks: new Map(ranks) });
    }
    this.habits = habits;
    this.normalize = normalizerOf(definition.normalizer);
    this.knowsWords = Boolean(model.continuing_subword_prefix);
    this.#split = splitterOf(definition.pre_tokenizer);
    this.#templates = templatesOf(definition.post_processor);
    this.#added = new Map(added.map((token) => [token.id, token]));
    if (stepsOf(definition.pre_tokenizer, "pretokenizers").some(({ type }) => type === "ByteLevel")) {
      this.#bytes = new ByteLevelDecoder({ type: "ByteLevel" });
    }

    const sought = added.filter(({ special }) => !(special && habits.splitsSpecial));
    const isNormalized = ({ normalized, special }: AddedToken) => normalized ?? !special;
    this.sections = finderOf(sought.filter((token) => !isNormalized(token)));
    this.#normalizedSections = finderOf(sought.filter(isNormalized), this.normalize);
    if (this.#library.decoder) this.#library.decoder.added_tokens = added as never;
  }

  piecesOf(section: Section): Piece[] {
    if (section.token) return [section];
    return this.#normalizedSections(this.normalize(section.text)).flatMap((part) =>
      part.token ? part : this.#split(part.text, section.start + part.start === 0).map((text) => ({ text })),
    );
  }

  idsOf({ text, token }: Piece): number[] {
    if (token) return [token.id];
    const model = this.#library.model!;
    const parts = this.knowsWords || text.length < 1000 ? [text] : text.match(LONGEST_PIECE)!;
    return model._call(parts).flatMap((found) => model.tokens_to_ids.get(found) ?? model.unk_token_id ?? []);
  }

  idsIn(section: Section): number[] {
    return this.piecesOf(section).flatMap((piece) => this.idsOf(piece));
  }

  /** A piece as normalised text, whatever alphabet the model has. */
  plain({ text, token }: Piece): string {
    return this.#bytes && !token ? this.#bytes.convert_tokens_to_string([text]) : text;
  }

  isSpecial(id: number): boolean {
    return this.#added.get(id)?.special ?? false;
  }

  /** Without special tokens. Past `needed`, it gives at least that many, and reads little more of the text. */
  #tokens(text: string, needed: number, keepsEnd = this.habits.keepsEnd): number[] {
    const enough = needed + TOKENS_NEAR_A_CUT;
    for (let reach = enough * CHARACTERS_PER_TOKEN; ; reach *= 4) {
      const part = keepsEnd ? text.slice(-reach) : text.slice(0, reach);
      const ids = this.sections(part).flatMap((section) => this.idsIn(section));
      if (reach >= text.length || ids.length >= enough) return ids;
    }
  }

  #cut(ids: number[], length: number): number[] {
    return this.habits.keepsEnd ? ids.slice(Math.max(ids.length - length, 0)) : ids.slice(0, length);
  }

  /** The longer text loses tokens first, and so keeps the odd one when both are cut. */
  #pair(texts: string[], room: number): number[][] {
    const tokens = texts.map((text) => this.#tokens(text, room));
    if (room % 2 === 1 && tokens.every((ids) => ids.length >= room + TOKENS_NEAR_A_CUT)) {
      const whole = Number(texts[1].length < texts[0].length);
      tokens[whole] = this.#tokens(texts[whole], Infinity);
      tokens[1 - whole] = this.#tokens(texts[1 - whole], tokens[whole].length + 1);
    }
    const shorter = Number(tokens[1].length < tokens[0].length);
    const kept = Math.min(tokens[shorter].length, Math.floor(room / 2));
    return tokens.map((ids, at) => this.#cut(ids, at === shorter ? kept : room - kept));
  }

  #slots(texts: number, specialTokens = true): Slot[] {
    const slots = this.#templates[texts === 1 ? "single" : "pair"];
    return specialTokens ? slots : slots.filter((slot) => "text" in slot);
  }

  /** How many special tokens go before one text, and how many after. */
  get margins(): [number, number] {
    const { ids } = this.wrap([[-1]]);
    return [ids.indexOf(-1), ids.length - 1 - ids.indexOf(-1)];
  }

  /** Puts the special tokens round the tokens of one text or two. */
  wrap(tokens: number[][], specialTokens = true): Sequence {
    const slots = this.#slots(tokens.length, specialTokens);
    const idsIn = (slot: Slot) => ("text" in slot ? tokens[slot.text] : slot.ids);
    const types = slots.flatMap((slot) => idsIn(slot).map(() => (this.habits.givesTypes ? slot.type : 0)));
    return { ids: slots.flatMap(idsIn), types };
  }

  /** One text or two, in at most `limit` tokens. */
  encode(texts: string[], limit = Infinity, specialTokens = true): Sequence {
    const special = this.wrap(
      texts.map(() => []),
      specialTokens,
    ).ids.length;
    const room = limit - special;
    if (room < 0) throw new RlxError("argument", `a maxLength of ${limit} is less than the ${special} special tokens`);
    const tokens = texts.length === 1 ? [this.#cut(this.#tokens(texts[0], room), room)] : this.#pair(texts, room);
    return this.wrap(tokens, specialTokens);
  }

  /** The first `limit` of a text's ids, whichever end the tokenizer would keep. */
  start(text: string, limit: number, specialTokens: boolean): number[] {
    return this.wrap([this.#tokens(text, limit, false)], specialTokens).ids.slice(0, limit);
  }

  /** As the vocabulary spells it. A model's table may have spare rows, which have no token. */
  tokenOf(id: number): string | undefined {
    return this.#added.get(id)?.content ?? this.#library.model!.vocab[id];
  }

  /** The text before any cleaning up. As in the reference, an id that has no token is left out. */
  join(ids: number[]): string {
    const tokens = ids.flatMap((id) => this.tokenOf(id) ?? []);
    return this.#library.decoder?.decode(tokens) ?? tokens.join(" ");
  }

  decode(ids: number[], skipSpecialTokens: boolean): string {
    const text = this.join(skipSpecialTokens ? ids.filter((id) => !this.isSpecial(id)) : ids);
    if (!this.habits.cleansUp || "merges" in this.#library.model!) return text;
    return text
      .replace(/ ([.?!,])/g, "$1")
      .replaceAll(" ' ", "'")
      .replace(/ (n't|'m|'s|'ve|'re)/g, "$1");
  }
}
