// Finds entities with a head that scores each token, as transformers' pipeline does with the strategy "first".
import { RlxError } from "../errors.js";
import type { Encoder, Sequence } from "../tokenizer/encoder.js";
import { type Word, wordsOf } from "../tokenizer/words.js";
import type { Entity, Named, Scored, Tensor } from "../types.js";
import { runInBatches } from "./batches.js";
import type { Job } from "./job.js";
import { softmax } from "./scores.js";
import type { Texts } from "./texts.js";

/** A part of a text that fits the model. */
export interface Window {
  sequence: Sequence;
  /** The words that it answers for, each with its first token's place in the sequence. */
  words: Word[];
}

/** For a text that does not fit. Taggers learn from short texts, and miss entities far into a long window. */
const WINDOW_TOKENS = 256;

/** Neighbours share a quarter of their tokens, and each answers for its half of those, so no word is near an edge. */
export function windowsOf(encoder: Encoder, text: string, limit: number): Window[] {
  const { ids, words } = wordsOf(encoder, text);
  const [before, after] = encoder.margins;
  const room = limit - before - after;
  if (room < 1) throw new RlxError("argument", `a maxLength of ${limit} has room for the special tokens alone`);
  const size = ids.length <= room ? room : Math.min(room, WINDOW_TOKENS);
  const margin = Math.floor(size / 8);
  const windows: Window[] = [];
  for (let next = 0; next < words.length;) {
    const start = next === 0 && words[0].token < size ? 0 : Math.max(words[next].token - margin, 0);
    const end = start + size >= ids.length ? ids.length : start + size - margin;
    const own: Word[] = [];
    do own.push({ ...words[next], token: words[next].token - start + before });
    while (++next < words.length && words[next].token < end);
    windows.push({ sequence: encoder.wrap([ids.slice(start, start + size)]), words: own });
  }
  return windows;
}

/** "B-" begins an entity, and any other word continues one of its kind. */
function grouped(words: (Word & Scored)[]): Entity[] {
  const groups: { kind: string; words: (Word & Scored)[] }[] = [];
  for (const word of words) {
    const kind = word.label.replace(/^[BI]-/, "");
    const last = groups.at(-1);
    if (last?.kind === kind && !word.label.startsWith("B-")) last.words.push(word);
    else groups.push({ kind, words: [word] });
  }
  const entities = groups.map(({ words: own }) => ({
    label: own[0].label.slice(own[0].label.indexOf("-") + 1),
    score: own.reduce((sum, { score }) => sum + score, 0) / own.length,
    start: own[0].start,
    end: own.at(-1)!.end,
  }));
  return entities.filter(({ label }) => label !== "O");
}

export async function findEntities(
  { encoder, loaded, maxLength }: Texts,
  text: string,
  job: Job,
  run: (inputs: Named<Tensor>) => Promise<Tensor>,
): Promise<Entity[]> {
  const { labels } = loaded;
  const windows = windowsOf(encoder, text, maxLength);
  const labelled: (Word & Scored)[][] = [];
  const sequences = windows.map(({ sequence }) => sequence);
  await runInBatches(loaded, sequences, job, run, (logits, at) => {
    labelled[at] = windows[at].words.map((word) => {
      const scores = softmax(logits.subarray(word.token * labels.length, (word.token + 1) * labels.length));
      const best = scores.reduce((most, score, label) => (score > scores[most] ? label : most), 0);
      return { ...word, label: labels[best], score: scores[best] };
    });
  });
  return grouped(labelled.flat());
}
