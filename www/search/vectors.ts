// The passages' vectors. The page keeps them, so they outlive the worker and its device.

export interface Passage {
  text: string;
  source: string;
}

/** By text. */
export const vectors = new Map<string, Float32Array>();

/** Forgets the vectors of all other texts, and gives those among `passages` that have none yet. */
export function keepOnly(passages: Passage[]): string[] {
  const texts = new Set(passages.map(({ text }) => text));
  for (const text of vectors.keys()) if (!texts.has(text)) vectors.delete(text);
  // Texts of a similar length share a batch with the least padding.
  return [...texts].filter((text) => !vectors.has(text)).sort((a, b) => a.length - b.length);
}

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

/** The passages read so far, with their cosines, best first. */
export function rank(passages: Passage[], wanted: Float32Array): (Passage & { score: number })[] {
  const scored = passages.flatMap((passage) => {
    const vector = vectors.get(passage.text);
    return vector ? [{ ...passage, score: dot(vector, wanted) }] : [];
  });
  return scored.sort((a, b) => b.score - a.score);
}
