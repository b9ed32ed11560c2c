// Groups token sequences into padded batches.
import type { Tensor } from "../types.js";

export interface Batch {
  /** Which sequences the rows hold. */
  rows: number[];
  length: number;
}

/** A sequence joins a batch of longer ones only while this much of its row is real, or the batch is still tiny. */
const LEAST_FILL = 0.75;
const TINY_BATCH_TOKENS = 64;

/** Each new shape is compiled, so lengths are rounded up: by at most an eighth, once they are past 32. */
function paddedLength(length: number, limit: number): number {
  const step = Math.max(4, 2 ** (Math.ceil(Math.log2(length)) - 4));
  return Math.min(Math.ceil(length / step) * step, limit);
}

/** Longest first, with at most `budget` tokens to a batch unless one sequence has more. */
export function planBatches(sequences: number[][], limit: number, budget: number): Batch[] {
  const batches: Batch[] = [];
  for (const row of [...sequences.keys()].sort((a, b) => sequences[b].length - sequences[a].length)) {
    const length = paddedLength(Math.max(sequences[row].length, 1), limit);
    const last = batches.at(-1);
    const tokens = last ? (last.rows.length + 1) * last.length : Infinity;
    if (last && tokens <= budget && (length >= LEAST_FILL * last.length || tokens <= TINY_BATCH_TOKENS)) {
      last.rows.push(row);
    } else {
      batches.push({ rows: [row], length });
    }
  }
  return batches;
}

export function pad(sequences: number[][], { rows, length }: Batch): { inputIds: Tensor; attentionMask: Tensor } {
  const [ids, mask] = [new Int32Array(rows.length * length), new Int32Array(rows.length * length)];
  rows.forEach((row, i) => {
    ids.set(sequences[row], i * length);
    mask.fill(1, i * length, i * length + sequences[row].length);
  });
  const shape = [rows.length, length];
  return { inputIds: { data: ids, shape }, attentionMask: { data: mask, shape } };
}
