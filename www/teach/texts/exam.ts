// Setting texts aside before training, and marking the classifier on them afterwards.
import { argmax, noise } from "../../shared/numbers.js";
import { textKey } from "./keys.js";

export interface Case {
  text: string;
  /** The index of its class. */
  label: number;
}
export interface Mistake extends Case {
  guess: number;
  chance: number;
}
export interface Exam {
  /** How many texts it learned from. */
  learned: number;
  /** For each class, how many were held out, and how many of those it got right. */
  marks: { asked: number; right: number }[];
  /** The surest first. */
  mistakes: Mistake[];
}

/** A class keeps at least this many to learn from. */
const FEWEST_LEARNED = 2;
const KEPT_MISTAKES = 200;

/** A place in a shuffled order that depends on the text alone, so that adding texts moves few others across. */
function placeOf(key: string): number {
  let hash = 0;
  for (let i = 0; i < key.length; i++) hash = (Math.imul(hash, 31) + key.charCodeAt(i)) | 0;
  return noise(hash);
}

/** Holds out `share`, from 0 to 1, of each class. A text that is there twice, as two tabs can arrange, is used once. */
export function split(classes: string[][], share: number): { training: Case[]; heldOut: Case[] } {
  const seen = new Set<string>();
  const training: Case[] = [];
  const heldOut: Case[] = [];
  classes.forEach((texts, label) => {
    const own = [];
    for (const text of texts) {
      const key = textKey(text);
      if (!seen.has(key)) own.push({ text, place: placeOf(key) });
      seen.add(key);
    }
    own.sort((a, b) => a.place - b.place);
    const wanted = share && Math.max(1, Math.round(own.length * share));
    const held = Math.min(wanted, own.length - FEWEST_LEARNED);
    own.forEach(({ text }, i) => (i < held ? heldOut : training).push({ text, label }));
  });
  return { training, heldOut };
}

/** `chances` has a row for each held-out text. */
export function mark(classes: number, learned: number, heldOut: Case[], chances: number[][]): Exam {
  const marks = Array.from({ length: classes }, () => ({ asked: 0, right: 0 }));
  const mistakes: Mistake[] = [];
  heldOut.forEach(({ text, label }, i) => {
    const guess = argmax(chances[i]);
    marks[label].asked++;
    if (guess === label) marks[label].right++;
    else mistakes.push({ text, label, guess, chance: chances[i][guess] });
  });
  return { learned, marks, mistakes: mistakes.sort((a, b) => b.chance - a.chance).slice(0, KEPT_MISTAKES) };
}
