// A tokenizer's pre-tokenizers, which cut a text into the pieces that its model takes one at a time. Those here are the
// ones that @huggingface/tokenizers cuts otherwise than the reference does, beyond ASCII or at all.
import { ByteLevelPreTokenizer, SequencePreTokenizer } from "@huggingface/tokenizers";
import { type Step, stepsOf, unsupported } from "./definition.js";

/** `isFirst` for the start of a whole text. */
export type Split = (text: string, isFirst: boolean) => string[];

const SPACE = String.raw`\p{White_Space}`;
const PUNCTUATION = String.raw`\p{P}!-/:-@\[-\x60{-~`;
export const WORD = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}`;
const GPT2 = String.raw`'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^${SPACE}\p{L}\p{N}]+|${SPACE}+(?![^${SPACE}])|${SPACE}+`;

function matching(pattern: string): Split {
  const expression = new RegExp(pattern, "gu");
  return (text) => text.match(expression) ?? [];
}

function metaspace({ replacement = "▁", add_prefix_space, prepend_scheme = "always", split = true }: Step): Split {
  const mark = String(replacement);
  const scheme = add_prefix_space === false ? "never" : prepend_scheme;
  return (text, isFirst) => {
    let marked = text.replaceAll(" ", mark);
    if (!marked.startsWith(mark) && (scheme === "always" || (scheme === "first" && isFirst))) marked = mark + marked;
    if (!split) return [marked];
    return marked.split(mark).flatMap((word, at) => (at > 0 ? mark + word : word || []));
  };
}

function byteLevel({ add_prefix_space, use_regex = true }: Step): Split {
  const cut: Split = use_regex ? matching(GPT2) : (text) => [text];
  const bytes = new ByteLevelPreTokenizer({ type: "ByteLevel", use_regex: false });
  return (text) => {
    const spaced = add_prefix_space && !text.startsWith(" ") ? ` ${text}` : text;
    return cut(spaced, false).flatMap((piece) => bytes.pre_tokenize_text(piece));
  };
}

function ofStep(step: Step): Split {
  const { type, behavior = "Isolated" } = step;
  if (behavior !== "Isolated" && !(behavior === "Removed" && type === "Split")) {
    throw unsupported(`${type} with the behavior ${behavior}`);
  }
  switch (type) {
    case "BertPreTokenizer":
      return matching(`[^${SPACE}${PUNCTUATION}]+|[${PUNCTUATION}]`);
    case "Punctuation":
      return matching(`[^${PUNCTUATION}]+|[${PUNCTUATION}]`);
    case "Whitespace":
      return matching(`[${WORD}]+|[^${WORD}${SPACE}]+`);
    case "WhitespaceSplit":
      return matching(`[^${SPACE}]+`);
    case "Digits":
      return matching(String.raw`\P{N}+|\p{N}${step.individual_digits ? "" : "+"}`);
    case "Metaspace":
      return metaspace(step);
    case "ByteLevel":
      return byteLevel(step);
  }
  // Matches and the text between them are both kept, so it does not matter which is which.
  const plain = behavior === "Isolated" ? { ...step, invert: false } : step;
  const library = new SequencePreTokenizer({ type: "Sequence", pretokenizers: [plain as never] });
  return (text) => library.pre_tokenize_text(text);
}

export function splitterOf(stated: Step | null | undefined): Split {
  const steps = stepsOf(stated, "pretokenizers").map(ofStep);
  return (text, isFirst) =>
    steps.reduce((pieces, step) => pieces.flatMap((piece, at) => step(piece, isFirst && at === 0)), [text]);
}
