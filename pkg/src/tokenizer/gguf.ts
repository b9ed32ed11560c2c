// Builds a tokenizer from a GGUF file's metadata. It gives the ids that llama.cpp gives.
import { RlxError } from "../errors.js";
import { type GgufHeader, withGgufHeader } from "../hub/gguf.js";
import type { Repository } from "../hub/repository.js";
import { warnOnce } from "../ignored.js";
import { type AddedToken, type Definition, type Step, unsupported } from "./definition.js";
import { Encoder } from "./encoder.js";
import { bytesAfter, sentencePieceDecoder, wordPattern } from "./rules.js";

const PREFIX = "tokenizer.ggml.";
const TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5 };

/** A file only names the way in which a text is cut into words. */
interface Rule {
  names: string[];
  patterns: string[];
  /** Whether a word that is a token skips the merges, and a text has a start token unless the file says otherwise. */
  isLlama3?: boolean;
}

const GPT2 = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)`;
const RULES: Rule[] = [
  { names: ["gpt-2", "phi-2", "mpt", "olmo", "jais"], patterns: [GPT2] },
  { names: ["smollm", "starcoder", "refact", "command-r", "codeshell", "exaone"], patterns: [String.raw`\p{N}`, GPT2] },
  { names: ["llama-bpe", "llama3", "llama-v3", "falcon3"], patterns: [wordPattern(3)], isLlama3: true },
  { names: ["smaug-bpe", "dbrx"], patterns: [wordPattern(3)] },
  { names: ["qwen2", "deepseek-r1-qwen", "stablelm2", "megrez"], patterns: [wordPattern(1)] },
  { names: ["default"], patterns: [String.raw`[\p{P}$+<=>^~|]+`, GPT2, String.raw`\p{N}+`, "[0-9]{3}"] },
];

interface Vocabulary {
  tokens: string[];
  ids: Map<string, number>;
}

/** What differs between the two kinds of model. */
interface Family {
  definition: Definition;
  addsStart: boolean;
  /** The ids that hold where the file states none. */
  usual?: Record<string, number>;
}

function required<T>(value: T | undefined, key: string): T {
  if (value === undefined) throw new RlxError("format", `the tokenizer has no ${PREFIX}${key}`);
  return value;
}

function byteLevel(header: GgufHeader, { ids }: Vocabulary): Family {
  const name = header.get(`${PREFIX}pre`, "string");
  if (!name) warnOnce(`the GGUF file has no ${PREFIX}pre, so texts may not be cut into words as they were in training`);
  const rule = RULES.find(({ names }) => names.includes(name || "default"));
  if (!rule) throw unsupported(`splitting rule, ${JSON.stringify(name)} (${PREFIX}pre),`);
  const merges = required(header.list(`${PREFIX}merges`, "string"), "merges");
  const model = { type: "BPE", vocab: Object.fromEntries(ids), merges, ignore_merges: rule.isLlama3 };
  return {
    definition: { model, pre_tokenizer: bytesAfter(rule.patterns), decoder: { type: "ByteLevel" } },
    addsStart: rule.isLlama3 ?? false,
  };
}

/** No real token is near this long, and the work below grows with the square of the length. */
const LONGEST_MERGED = 256;

/** SentencePiece joins whichever neighbours make the best-scored token. So each way to cut a token in two is a merge. */
function mergesOf({ ids }: Vocabulary, scores: number[]): { merges: string[][]; ranks: number[] } {
  const best = [...new Set(scores)].sort((a, b) => b - a);
  const rankOf = new Map(best.map((score, rank) => [score, rank]));
  const merges: string[][] = [];
  const ranks: number[] = [];
  for (const [token, id] of ids) {
    if (token.length > LONGEST_MERGED) continue;
    for (let cut = 1; cut < token.length; cut++) {
      const pair = [token.slice(0, cut), token.slice(cut)];
      // A single character need not be a token to take part.
      if (!pair.every((half) => ids.has(half) || /^.$/su.test(half))) continue;
      merges.push(pair);
      ranks.push(rankOf.get(scores[id])!);
    }
  }
  return { merges, ranks };
}

function sentencePiece(header: GgufHeader, vocabulary: Vocabulary): Family {
  const { tokens, ids } = vocabulary;
  const scores = header.list(`${PREFIX}scores`, "number") ?? tokens.map(() => 0);
  if (scores.length !== tokens.length) throw new RlxError("format", `${PREFIX}scores must have one for each token`);
  const hasPrefixSpace = header.get(`${PREFIX}add_space_prefix`, "boolean") ?? true;
  const marking: Step[] = [{ type: "Replace", pattern: { String: " " }, content: "▁" }];
  if (hasPrefixSpace) marking.push({ type: "Prepend", prepend: "▁" });
  const model = {
    type: "BPE",
    vocab: Object.fromEntries(ids),
    ...mergesOf(vocabulary, scores),
    byte_fallback: true,
    unk_token: tokens[header.get(`${PREFIX}unknown_token_id`, "number") ?? 0],
  };
  const normalizer = { type: "Sequence", normalizers: marking };
  return {
    definition: { model, normalizer, decoder: sentencePieceDecoder(hasPrefixSpace) },
    addsStart: true,
    usual: { bos: 1, eos: 2, unknown: 0 },
  };
}

/** Puts those tokens before and after each text. */
function processorOf(start: number[], end: number[]): Step {
  const around = (id: string) => [
    { SpecialToken: { id: "start", type_id: 0 } },
    { Sequence: { id, type_id: 0 } },
    { SpecialToken: { id: "end", type_id: 0 } },
  ];
  const special_tokens = { start: { ids: start }, end: { ids: end } };
  return { type: "TemplateProcessing", single: around("A"), pair: [...around("A"), ...around("B")], special_tokens };
}

/** Undefined for a file that has no tokenizer. */
export function ggufEncoder(header: GgufHeader): Encoder | undefined {
  const kind = header.get(`${PREFIX}model`, "string");
  if (kind === undefined || kind === "none" || kind === "no_vocab") return undefined;
  if (kind !== "gpt2" && kind !== "llama") throw unsupported(`model, ${JSON.stringify(kind)} (${PREFIX}model),`);

  const tokens = required(header.list(`${PREFIX}tokens`, "string"), "tokens");
  const types = header.list(`${PREFIX}token_type`, "number") ?? tokens.map(() => TYPES.normal);
  if (types.length !== tokens.length) throw new RlxError("format", `${PREFIX}token_type must have one for each token`);
  const ids = new Map<string, number>();
  const added: AddedToken[] = [];
  for (const [id, content] of tokens.entries()) {
    // Those pad the vocabulary to the size of the model's table.
    if (types[id] === TYPES.unused) continue;
    ids.set(content, id);
    const special = types[id] === TYPES.control || types[id] === TYPES.unknown;
    if (special || types[id] === TYPES.userDefined) added.push({ id, content, special, normalized: false });
  }
  const { definition, addsStart, usual } = (kind === "gpt2" ? byteLevel : sentencePiece)(header, { tokens, ids });

  const idOf = (role: string) => {
    const id = header.get(`${PREFIX}${role}_token_id`, "number") ?? usual?.[role];
    return id !== undefined && id in tokens ? id : undefined;
  };
  const margin = (role: string, byDefault: boolean) => {
    const isAdded = header.get(`${PREFIX}add_${role}_token`, "boolean") ?? byDefault;
    return isAdded ? [required(idOf(role), `${role}_token_id`)] : [];
  };
  const roles: Record<string, string> = {};
  for (const [name, role] of Object.entries({ bos: "bos", eos: "eos", unk: "unknown", pad: "padding" })) {
    const id = idOf(role);
    if (id !== undefined) roles[`${name}_token`] = tokens[id];
  }
  const post_processor = processorOf(margin("bos", addsStart), margin("eos", false));
  return new Encoder(
    { ...definition, added_tokens: added, post_processor },
    { keepsEnd: false, givesTypes: false, cleansUp: false, splitsSpecial: false, roles },
  );
}

/** Reads the header alone. */
export function readGgufEncoder(repository: Repository, file: string): Promise<Encoder | undefined> {
  return repository.start(file, (body) => withGgufHeader(body, ggufEncoder));
}
