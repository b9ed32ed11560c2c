// Where each word is in a text, and which token it starts with.
import type { Section } from "./added.js";
import type { Encoder } from "./encoder.js";

export interface Word {
  /** As for `text.slice`. */
  start: number;
  end: number;
  /** Its first token's place among the text's tokens. */
  token: number;
}

/** A character with its marks. */
const CLUSTERS = /[^\p{M}\p{White_Space}]\p{M}*|\p{M}+/gu;

/** Normalising and cutting may add or drop white space, but all else stays in order, and so can be counted. */
const visibleLength = (text: string) => text.replace(/[\p{White_Space}▁]/gu, "").length;

/** Gives a function that takes the next `length` visible units of the normalised section, and says where they are from. */
function locator(encoder: Encoder, section: Section): (length: number) => [start: number, end: number] {
  const clusters = section.text.matchAll(CLUSTERS);
  const lengths = new Map<string, number>();
  let [start, end, unused] = [section.start, section.start, 0];
  const advance = () => {
    const { value } = clusters.next();
    if (!value) return void (unused = Infinity);
    const [cluster] = value;
    if (!lengths.has(cluster)) lengths.set(cluster, visibleLength(encoder.normalize(cluster)));
    start = section.start + value.index;
    end = start + cluster.length;
    unused += lengths.get(cluster)!;
  };
  return (length) => {
    while (unused === 0) advance();
    const first = start;
    while (unused < length) advance();
    unused -= length;
    return [first, end];
  };
}

/**
 * A text's tokens, without special ones, and its words. For a tokenizer that does not mark words itself, white space
 * ends one. transformers' pipeline does that too, but only at a plain space.
 */
export function wordsOf(encoder: Encoder, text: string): { ids: number[]; words: Word[] } {
  const ids: number[] = [];
  const words: Word[] = [];
  for (const section of encoder.sections(text)) {
    const locate = locator(encoder, section);
    for (const piece of encoder.piecesOf(section)) {
      const token = ids.length;
      for (const id of encoder.idsOf(piece)) ids.push(id);
      const length = visibleLength(encoder.plain(piece));
      if (length === 0 || ids.length === token) continue;
      const [start, end] = section.token ? [section.start, section.start + section.text.length] : locate(length);
      const last = words.at(-1);
      const continues = last && (start < last.end || !(encoder.knowsWords || /\s/.test(text.slice(last.end, start))));
      if (continues) last.end = end;
      else words.push({ start, end, token });
    }
  }
  return { ids, words };
}
