// Small sums, and formats for numbers and texts.

export const product = (shape: number[]) => shape.reduce((a, b) => a * b, 1);
export const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const argmax = (values: number[]) => values.indexOf(Math.max(...values));

export function softmax(logits: ArrayLike<number>): number[] {
  const values = Array.from(logits);
  const top = Math.max(...values);
  const weights = values.map((value) => Math.exp(value - top));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

/** NaN if either side has one where the other does not. */
export function largestDifference(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let largest = a.length === b.length ? 0 : NaN;
  for (let i = 0; i < a.length; i++) if (!Object.is(a[i], b[i])) largest = Math.max(largest, Math.abs(a[i] - b[i]));
  return largest;
}

/** A repeatable value in [0, 1) for each index. */
export function noise(index: number): number {
  let bits = Math.imul(index ^ 0x5bd1e995, 0x9e3779b1);
  bits = Math.imul(bits ^ (bits >>> 15), 0x85ebca6b);
  return ((bits ^ (bits >>> 13)) >>> 8) / 2 ** 24;
}

/** The median time of `work` in milliseconds, over as many calls as fit in the budget. */
export async function medianTime(work: () => Promise<unknown>, budgetMs: number): Promise<number> {
  const times = [];
  const until = performance.now() + budgetMs;
  do {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  } while (performance.now() < until);
  return median(times);
}

export const figure = (x: number) => x.toLocaleString("en", { maximumSignificantDigits: 3 });
export const duration = (ms: number) => (ms < 1000 ? `${figure(ms)} ms` : `${figure(ms / 1000)} s`);
export const percent = (share: number, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const difference = (x: number) => (x === 0 ? "0" : x.toExponential(1));
export const megabytes = (bytes: number) => (bytes < 1e5 ? `${figure(bytes / 1e3)} KB` : `${figure(bytes / 1e6)} MB`);
export const count = (n: number, one: string, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
/** The start of a long text, on one line. */
export const shorten = (text: string, most = 60) =>
  (text.length > most ? `${text.slice(0, most).replace(/[\uD800-\uDBFF]$/, "")}…` : text).replace(/\s+/g, " ");
