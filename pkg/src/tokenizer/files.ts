// Reads a repository's tokenizer files as transformers' AutoTokenizer does. For the classes below, that takes only the
// vocabulary from tokenizer.json, and every rule from the class and tokenizer_config.json.
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import { type Repository, optional } from "../hub/repository.js";
import { type AddedToken, type Definition, type Step, stepsOf, unsupported } from "./definition.js";
import { Encoder } from "./encoder.js";
import { bytesAfter, sentencePieceDecoder, wordPattern } from "./rules.js";

type Token = string | Omit<AddedToken, "id">;
type Role = "unk" | "cls" | "sep" | "pad" | "mask" | "bos" | "eos";

interface Settings extends Partial<Record<`${Role}_token`, Token | null>> {
  tokenizer_class?: string;
  model_max_length?: number;
  max_len?: number;
  model_input_names?: string[];
  truncation_side?: string;
  clean_up_tokenization_spaces?: boolean;
  split_special_tokens?: boolean;
  do_lower_case?: boolean;
  strip_accents?: boolean | null;
  tokenize_chinese_chars?: boolean;
  add_prefix_space?: boolean | null;
  legacy?: boolean | null;
  add_bos_token?: boolean;
  added_tokens_decoder?: Record<string, Omit<AddedToken, "id">>;
  additional_special_tokens?: Token[] | null;
  extra_special_tokens?: Token[] | Record<string, Token> | null;
}

/** What config.json says of the tokenizer. */
export interface ModelConfig {
  model_type?: string;
  tokenizer_class?: string;
}

/** One of transformers' classes. */
interface Kind {
  /** Matches its names, in lower case and without "tokenizer", and the `model_type`s that have it. */
  names: RegExp;
  model: "WordPiece" | "BPE" | "Unigram";
  special: Partial<Record<Role, string>>;
  /** What goes round a text, if anything does. */
  processor?: "BertProcessing" | "RobertaProcessing";
  /** Where they are not the usual ones for its model. Undefined for a file that is not of this class after all. */
  rules?(settings: Settings, stated: Definition): Partial<Definition> | undefined;
}

function llamaRules({ add_prefix_space, legacy }: Settings, stated: Definition): Partial<Definition> | undefined {
  // Some repositories name this class for a byte-level tokenizer.
  const steps = [...stepsOf(stated.pre_tokenizer, "pretokenizers"), ...stepsOf(stated.decoder, "decoders")];
  if (steps.some(({ type }) => type === "ByteLevel")) return undefined;
  const hasPrefixSpace = add_prefix_space ?? true;
  const scheme = legacy ? "always" : "first";
  return {
    normalizer: null,
    pre_tokenizer: { type: "Metaspace", prepend_scheme: hasPrefixSpace ? scheme : "never", split: false },
    model: { ...stated.model, byte_fallback: true },
    decoder: sentencePieceDecoder(hasPrefixSpace),
  };
}

function qwenRules({ add_prefix_space }: Settings): Partial<Definition> {
  return {
    normalizer: { type: "NFC" },
    pre_tokenizer: bytesAfter([wordPattern(1)], add_prefix_space ?? false),
    decoder: { type: "ByteLevel" },
  };
}

const ANGLED = { unk: "<unk>", cls: "<s>", sep: "</s>", pad: "<pad>", mask: "<mask>" };
const SQUARE = { unk: "[UNK]", cls: "[CLS]", sep: "[SEP]", pad: "[PAD]", mask: "[MASK]" };
const END_OF_TEXT = "<|endoftext|>";
const KINDS: Kind[] = [
  {
    names: /^((distil|mobile|squeeze|conv|retri)?bert|electra|layoutlm|lxmert|dpr\w*)$/,
    model: "WordPiece",
    special: SQUARE,
    processor: "BertProcessing",
  },
  { names: /^mpnet$/, model: "WordPiece", special: { ...ANGLED, unk: "[UNK]" }, processor: "RobertaProcessing" },
  { names: /^(roberta|bart|longformer|led)$/, model: "BPE", special: ANGLED, processor: "RobertaProcessing" },
  { names: /^xlm-?roberta$/, model: "Unigram", special: ANGLED, processor: "RobertaProcessing" },
  { names: /^gpt2$/, model: "BPE", special: { bos: END_OF_TEXT, eos: END_OF_TEXT } },
  { names: /^qwen[23]$/, model: "BPE", special: { eos: END_OF_TEXT, pad: END_OF_TEXT }, rules: qwenRules },
  { names: /^llama$/, model: "BPE", special: { unk: "<unk>", bos: "<s>", eos: "</s>" }, rules: llamaRules },
];
/** These have rules that are written in Python, which no tokenizer.json describes. */
const IN_PYTHON = /^(bertjapanese|phobert|bertweet|bartpho|roformer|rocbert)$/;
/** These are all in their tokenizer.json. */
const GENERIC = /^(pretrained|tokenizersbackend)$/;
const ROLES: Role[] = ["unk", "cls", "sep", "pad", "mask", "bos", "eos"];

const linesOf = (text: string) => text.replace(/\r?\n$/, "").split(/\r?\n/);
const contentOf = (token: Token) => (typeof token === "string" ? token : token.content);

function modelTypeOf({ type, vocab, merges }: Definition["model"]): string {
  return type ?? (Array.isArray(vocab) ? "Unigram" : merges ? "BPE" : "WordPiece");
}

/** Stands in for a missing tokenizer_config.json, without which transformers would lower-case for a cased BERT. */
function settingsIn(normalizer: Step | null | undefined): Settings {
  const { lowercase, strip_accents, handle_chinese_chars } = normalizer ?? {};
  return { do_lower_case: lowercase, strip_accents, tokenize_chinese_chars: handle_chinese_chars } as Settings;
}

/** The rules of a class, in place of those that tokenizer.json states. */
function rulesOf(kind: Kind, settings: Settings, stated: Definition, unknown?: string): Partial<Definition> {
  if (kind.rules) return kind.rules(settings, stated) ?? {};
  if (kind.model === "WordPiece") {
    const { do_lower_case: lowercase = true, tokenize_chinese_chars: chinese = true, strip_accents } = settings;
    return {
      normalizer: { type: "BertNormalizer", clean_text: true, handle_chinese_chars: chinese, strip_accents, lowercase },
      pre_tokenizer: { type: "BertPreTokenizer" },
      model: { type: "WordPiece", vocab: stated.model.vocab, unk_token: unknown, continuing_subword_prefix: "##" },
      decoder: { type: "WordPiece", prefix: "##", cleanup: true },
    };
  }
  if (kind.model === "BPE") {
    const byteLevel = { type: "ByteLevel", add_prefix_space: settings.add_prefix_space };
    return { normalizer: null, pre_tokenizer: byteLevel, decoder: byteLevel };
  }
  const metaspace = { type: "Metaspace", add_prefix_space: settings.add_prefix_space };
  return {
    normalizer: stepsOf(stated.normalizer, "normalizers").find(({ type }) => type === "Precompiled"),
    pre_tokenizer: { type: "Sequence", pretokenizers: [{ type: "WhitespaceSplit" }, metaspace] },
    decoder: metaspace,
  };
}

/** What the files say, before it is put together. */
interface Found {
  stated: Definition;
  /** The class's, as `Kind.names` matches it. */
  name: string;
  kind?: Kind;
  settings: Settings;
  /** From added_tokens.json. */
  listed: Record<string, number>;
}

function definitionOf({ stated, kind, settings, listed }: Found): Definition {
  const { vocab } = stated.model;
  const ids = new Map(Array.isArray(vocab) ? vocab.map(([token], id) => [token, id]) : Object.entries(vocab));
  const ofRole = (role: Role) => settings[`${role}_token`] ?? kind?.special[role];
  const others = [settings.additional_special_tokens, settings.extra_special_tokens];
  const extra = others.flatMap((tokens) => Object.values(tokens ?? []));
  const special = [...ROLES.flatMap((role) => ofRole(role) ?? []), ...extra];
  const specialContents = new Set(special.map(contentOf));

  const added = new Map<string, AddedToken>();
  const add = (token: AddedToken) => added.set(token.content, { ...token, id: ids.get(token.content) ?? token.id });
  for (const [content, id] of Object.entries(listed)) add({ content, id, special: specialContents.has(content) });
  for (const token of stated.added_tokens ?? []) add(token);
  for (const [id, token] of Object.entries(settings.added_tokens_decoder ?? {})) add({ ...token, id: Number(id) });
  let next = [...added.values()].reduce((size, { id }) => Math.max(size, id + 1), ids.size);
  for (const token of special) {
    const content = contentOf(token);
    if (added.has(content) || !(ids.has(content) || extra.includes(token))) continue;
    add({ ...(typeof token === "string" ? { content } : token), special: true, id: ids.get(content) ?? next++ });
  }
  const definition = { ...stated, added_tokens: [...added.values()] };
  if (!kind) return definition;

  const needed = (role: Role): [string, number] => {
    const content = contentOf(ofRole(role)!);
    const id = added.get(content)?.id;
    if (id === undefined) throw new RlxError("format", `the vocabulary has no ${content}`);
    return [content, id];
  };
  const unknown = kind.model === "WordPiece" ? needed("unk")[0] : undefined;
  const processor: Step | undefined = kind.processor && {
    type: kind.processor,
    cls: needed("cls"),
    sep: needed("sep"),
  };
  return {
    ...definition,
    ...rulesOf(kind, settings, stated, unknown),
    post_processor: processor ?? stated.post_processor,
  };
}

function encoderOf(found: Found, lowercase: boolean): Encoder {
  const { settings, stated, name, kind } = found;
  const { truncation_side: side = stated.truncation?.direction?.toLowerCase() ?? "right" } = settings;
  if (side !== "left" && side !== "right") throw unsupported(`truncation_side "${side}"`);
  try {
    const definition = definitionOf(found);
    if (lowercase) {
      definition.normalizer = { type: "Sequence", normalizers: [{ type: "Lowercase" }, definition.normalizer] };
    }
    const roles = ROLES.flatMap((role) => {
      const token = settings[`${role}_token`] ?? kind?.special[role];
      return token ? [[`${role}_token`, contentOf(token)]] : [];
    });
    return new Encoder(definition, {
      limit: settings.model_max_length ?? settings.max_len,
      keepsEnd: side === "left",
      givesTypes:
        settings.model_input_names?.includes("token_type_ids") ?? !(GENERIC.test(name) || name === "distilbert"),
      cleansUp: settings.clean_up_tokenization_spaces === true,
      splitsSpecial: settings.split_special_tokens === true,
      roles: Object.fromEntries(roles),
    });
  } catch (cause) {
    if (cause instanceof RlxError) throw cause;
    // The library's words for a step that it lacks.
    const code = /^Unknown \w+ type/.test(messageOf(cause)) ? "unsupported" : "format";
    throw new RlxError(code, `not a usable tokenizer (${messageOf(cause)})`, { cause });
  }
}

/**
 * Undefined for a repository that has no vocabulary. With `lowercase`, texts are lower-cased whatever the files say,
 * after their special tokens have been found.
 */
export async function loadEncoder(
  repository: Repository,
  config: ModelConfig,
  lowercase = false,
): Promise<Encoder | undefined> {
  const settings = await optional(repository.json<Settings>("tokenizer_config.json"));
  const className = String(settings?.tokenizer_class ?? config.tokenizer_class ?? config.model_type ?? "bert");
  const name = className.replace(/Tokenizer(Fast)?$/, "").toLowerCase();
  if (IN_PYTHON.test(name)) throw unsupported(`class, ${className},`);
  let kind = KINDS.find(({ names }) => names.test(name));
  // That model type has several tokenizers, so it implies no class.
  if (className === "llama") kind = undefined;

  // Older repositories have these files instead.
  const [named, listed] = settings?.added_tokens_decoder
    ? []
    : await Promise.all([
        repository.extra<Settings>("special_tokens_map.json"),
        repository.extra<Found["listed"]>("added_tokens.json"),
      ]);
  // Built while its file is being checked, so that one which cannot be used is not cached.
  const build = (stated: Definition) => {
    if (!stated.model?.vocab) throw new RlxError("format", "not a usable tokenizer: it has no vocabulary");
    const fits = kind?.model === modelTypeOf(stated.model);
    const all = { ...(settings ?? settingsIn(stated.normalizer)), ...named };
    return encoderOf({ stated, name, kind: fits ? kind : undefined, settings: all, listed: listed ?? {} }, lowercase);
  };
  const whole = await optional(repository.json("tokenizer.json", build));
  if (whole) return whole;

  // A class that has no rules of its own leaves them to the model's.
  if (GENERIC.test(name)) kind = KINDS.find(({ names }) => names.test(config.model_type ?? "bert"));
  if (kind?.model === "WordPiece") {
    const idsOf = (text: string) => Object.fromEntries(linesOf(text).map((token, id) => [token, id]));
    return optional(repository.text("vocab.txt", (text) => build({ model: { vocab: idsOf(text) } })));
  }
  // Llama's other file is SentencePiece's own, which is not read.
  if (kind?.model === "BPE" && kind.rules !== llamaRules) {
    if (settings?.add_bos_token) throw unsupported("add_bos_token, without a tokenizer.json,");
    const vocab = await optional(repository.json<Record<string, number>>("vocab.json"));
    const mergesOf = (text: string) => linesOf(text).filter((line) => !line.startsWith("#version"));
    return (
      vocab && repository.text("merges.txt", (text) => build({ model: { type: "BPE", vocab, merges: mergesOf(text) } }))
    );
  }
  if (settings) throw unsupported(`class, ${className}, without a tokenizer.json,`);
}
