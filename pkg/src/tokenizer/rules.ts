// Steps that several families of tokenizers share, as tokenizer.json would state them.
import type { Step } from "./definition.js";

/** Llama 3's words, with up to `digits` digits to a number. Qwen's are the same, with one. */
export function wordPattern(digits: number): string {
  const letters = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+`;
  return String.raw`${letters}|\p{N}{1,${digits}}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
}

/** Cuts by each pattern in turn, and spells the pieces as bytes. */
export function bytesAfter(patterns: string[], addPrefixSpace = false): Step {
  const splits = patterns.map((Regex) => ({ type: "Split", pattern: { Regex }, behavior: "Isolated" }));
  const bytes = { type: "ByteLevel", add_prefix_space: addPrefixSpace, use_regex: false };
  return { type: "Sequence", pretokenizers: [...splits, bytes] };
}

/** SentencePiece writes a space as "▁", and a character that it lacks as tokens such as "<0xE2>". */
export function sentencePieceDecoder(hasPrefixSpace: boolean): Step {
  const steps = [
    { type: "Replace", pattern: { String: "▁" }, content: " " },
    { type: "ByteFallback" },
    { type: "Fuse" },
  ];
  const strip = { type: "Strip", content: " ", start: 1, stop: 0 };
  return { type: "Sequence", decoders: hasPrefixSpace ? [...steps, strip] : steps };
}
