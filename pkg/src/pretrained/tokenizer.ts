// Text to token ids, through @huggingface/tokenizers, which is fetched only for a model that has a tokenizer.
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import { type Repository, optional } from "../hub/repository.js";

type Token = string | { content: string };
interface TokenizerConfig extends Partial<Record<`${keyof typeof SPECIAL_TOKENS}_token`, Token>> {
  model_max_length?: number;
  do_lower_case?: boolean;
  strip_accents?: boolean | null;
  tokenize_chinese_chars?: boolean;
}
/** The parts of tokenizer.json that are looked at here. */
interface Definition {
  normalizer?: { type?: string; lowercase?: boolean; handle_chinese_chars?: boolean } | null;
}

export interface Tokenizer {
  /** With the special tokens, and at most `limit` ids. */
  encode(text: string, limit: number): number[];
  /** What tokenizer_config.json gives as the model's length limit. */
  limit?: number;
}

const SPECIAL_TOKENS = { unk: "[UNK]", cls: "[CLS]", sep: "[SEP]", pad: "[PAD]", mask: "[MASK]" };
const RARE_IDEOGRAPHS = /[\u{20000}-\u{2A6DF}\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}]/gu;
/** More than a token takes in nearly any text. */
const CHARACTERS_PER_TOKEN = 8;

/** What tokenizer.json would say, for a repository that has only vocab.txt. */
function definitionOf(vocabulary: string, config: TokenizerConfig): Definition {
  const words = vocabulary.replace(/\r?\n$/, "").split(/\r?\n/);
  const ids = new Map(words.map((word, id) => [word, id]));
  const special = (role: keyof typeof SPECIAL_TOKENS) => {
    const token = config[`${role}_token`] ?? SPECIAL_TOKENS[role];
    const content = typeof token === "string" ? token : token.content;
    return { content, id: ids.get(content), special: true, normalized: false };
  };
  const [unk, cls, sep, ...others] = (["unk", "cls", "sep", "pad", "mask"] as const).map(special);
  const lacking = [unk, cls, sep].find(({ id }) => id === undefined);
  if (lacking) throw new RlxError("format", `the vocabulary has no ${lacking.content}`);
  const vocab = Object.fromEntries(ids);
  const definition = {
    added_tokens: [unk, cls, sep, ...others].filter(({ id }) => id !== undefined),
    normalizer: {
      type: "BertNormalizer",
      clean_text: true,
      handle_chinese_chars: config.tokenize_chinese_chars ?? true,
      strip_accents: config.strip_accents ?? null,
      lowercase: config.do_lower_case ?? true,
    },
    pre_tokenizer: { type: "BertPreTokenizer" },
    model: { type: "WordPiece", vocab, unk_token: unk.content, continuing_subword_prefix: "##" },
    post_processor: { type: "BertProcessing", cls: [cls.content, cls.id], sep: [sep.content, sep.id] },
    decoder: null,
  };
  return definition;
}

/** Makes up for two ways in which the library's BertNormalizer differs from the one that models are trained with. */
function asReferenceWould(text: string, { normalizer }: Definition): string {
  if (normalizer?.type !== "BertNormalizer") return text;
  // It looks at UTF-16 units, so it misses the ideographs beyond U+FFFF.
  if (normalizer.handle_chinese_chars) text = text.replace(RARE_IDEOGRAPHS, " $& ");
  // It lowercases a word's last Σ to ς, where the reference goes letter by letter.
  return normalizer.lowercase ? text.replaceAll("Σ", "σ") : text;
}

async function build(definition: Definition, config: TokenizerConfig): Promise<Tokenizer> {
  const library = await import("@huggingface/tokenizers");
  let tokenizer: InstanceType<typeof library.Tokenizer>;
  let closing: number[];
  try {
    tokenizer = new library.Tokenizer(definition, config);
    closing = tokenizer.encode("").ids.slice(1);
  } catch (cause) {
    throw new RlxError("format", `not a usable tokenizer (${messageOf(cause)})`, { cause });
  }
  const encode = (text: string, limit: number) => {
    // A long text is cut before it is tokenized, at a space, where no token can straddle the cut.
    for (let reach = limit * CHARACTERS_PER_TOKEN; ; reach *= 4) {
      const gap = text.slice(reach).search(/[ \n]/);
      const { ids } = tokenizer.encode(asReferenceWould(gap < 0 ? text : text.slice(0, reach + gap), definition));
      if (ids.length > limit) return [...ids.slice(0, limit - closing.length), ...closing];
      if (gap < 0) return ids;
    }
  };
  return { encode, limit: config.model_max_length };
}

/** Undefined for a model with neither tokenizer.json nor vocab.txt. */
export async function loadTokenizer(repository: Repository): Promise<Tokenizer | undefined> {
  const config = (await optional(repository.json<TokenizerConfig>("tokenizer_config.json"))) ?? {};
  return (
    (await optional(repository.json("tokenizer.json", (definition: Definition) => build(definition, config)))) ??
    optional(repository.text("vocab.txt", (vocabulary) => build(definitionOf(vocabulary, config), config)))
  );
}
