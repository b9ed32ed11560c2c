// The passages' vectors. The page keeps them, so they outlive the worker and its device.
import { type Passage, withHeading } from "./passages.js";

/** Each source's passages, by its name. */
export type Sources = Map<string, Passage[]>;

export interface Hit {
  passage: Passage;
  source: string;
  /** The cosine between the passage and the query. */
  score: number;
  /** The reranker's raw score, and the hit's place before it, from 1. */
  reranked?: { score: number; formerPlace: number };
}

/** By the text that the model read. */
export const vectors = new Map<string, Float32Array>();

/** Forgets the vectors of all other texts, and gives those among `passages` that have none yet. */
export function keepOnly(passages: Passage[]): string[] {
  const texts = new Set(passages.map(withHeading));
  for (const text of vectors.keys()) if (!texts.has(text)) vectors.delete(text);
  // Texts of a similar length share a batch with the least padding.
  return [...texts].filter((text) => !vectors.has(text)).sort((a, b) => a.length - b.length);
}

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** The passages read so far, best first. */
export function rank(sources: Sources, wanted: Float32Array): Hit[] {
  const hits: Hit[] = [];
  for (const [source, passages] of sources) {
    for (const passage of passages) {
      const vector = vectors.get(withHeading(passage));
      if (vector) hits.push({ passage, source, score: dot(vector, wanted) });
    }
  }
  return hits.sort((a, b) => b.score - a.score);
}
