// Groups token sequences into padded batches, and runs them.
import type { Sequence } from "../tokenizer/encoder.js";
import { permutation } from "../training/sources.js";
import type { Backend, Named, Tensor } from "../types.js";
import type { Job } from "./job.js";
import type { Loaded } from "./load.js";

interface Batch {
  /** Which sequences the rows hold. */
  rows: number[];
  length: number;
}

/** The label that a cross-entropy leaves out. */
export const IGNORED = -100;

/** Tokens to a batch: enough to keep the device busy, and few enough that progress and abort stay prompt. */
const BATCH_TOKENS: Record<Backend, number> = { cpu: 512, webgpu: 4096, webgl: 1024 };
/** A sequence joins a batch of longer ones only while this much of its row is real, or the batch is still tiny. */
const LEAST_FILL = 0.75;
const TINY_BATCH_TOKENS = 64;

/** Each new shape is compiled, so lengths are rounded up: by at most an eighth, once they are past 32. */
export function paddedLength(length: number, limit: number): number {
  const step = Math.max(4, 2 ** (Math.ceil(Math.log2(length)) - 4));
  return Math.min(Math.ceil(length / step) * step, limit);
}

/** A training step costs far more to compile, so it has few lengths: 8, 16, 32, 48, 64, 96, 128, 192 and so on. */
export function trainingLength(length: number, limit: number): number {
  const step = length <= 8 ? 8 : Math.max(16, 2 ** (Math.ceil(Math.log2(length)) - 2));
  return Math.min(Math.max(Math.ceil(length / step), 1) * step, limit);
}

/** One epoch's batches, each sorted by `lengthOf`. Rows of similar length go together, so every epoch has the same shapes. */
export function inBatches<Row>(
  rows: Row[],
  size: number,
  lengthOf: (row: Row) => number,
  shuffling?: { seed: number; epoch: number },
): Row[][] {
  const orderOf = (count: number, step: number) =>
    shuffling ? [...permutation(count, shuffling.seed, 2 * shuffling.epoch + step)] : [...Array(count).keys()];
  const sorted = orderOf(rows.length, 0).map((at) => rows[at]);
  sorted.sort((a, b) => lengthOf(a) - lengthOf(b));
  return orderOf(Math.ceil(rows.length / size), 1).map((number) => sorted.slice(number * size, (number + 1) * size));
}

/** Longest first, with at most `budget` tokens to a batch unless one sequence has more. */
function planBatches(sequences: Sequence[], limit: number, budget: number): Batch[] {
  const batches: Batch[] = [];
  for (const row of [...sequences.keys()].sort((a, b) => sequences[b].ids.length - sequences[a].ids.length)) {
    const length = paddedLength(Math.max(sequences[row].ids.length, 1), limit);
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

/** [rows, length], filled out with `padding`. */
export function padded(rows: number[][], length: number, padding: number): Tensor {
  const data = new Int32Array(rows.length * length).fill(padding);
  rows.forEach((row, at) => data.set(row, at * length));
  return { data, shape: [rows.length, length] };
}

/** A model's inputs. Padding is masked and comes last, so its id changes nothing. */
export function inputsOf({ architecture }: Loaded, sequences: Sequence[], length: number): Named<Tensor> {
  const column = (of: (sequence: Sequence) => number[]) => padded(sequences.map(of), length, 0);
  const inputs = { inputIds: column(({ ids }) => ids), attentionMask: column(({ ids }) => ids.map(() => 1)) };
  if (architecture.outline.inputs < 3) return inputs;
  const hasOneType = architecture.config.type_vocab_size === 1;
  return { ...inputs, tokenTypeIds: column(({ types }) => (hasOneType ? [] : types)) };
}

/** Gives `take` each sequence's part of what `run` gives, with those of similar length run together. */
export async function runInBatches(
  loaded: Loaded,
  sequences: Sequence[],
  job: Job,
  run: (inputs: Named<Tensor>) => Promise<Tensor>,
  take: (result: Tensor["data"], index: number) => void,
): Promise<void> {
  const { network, architecture } = loaded;
  network.life.check();
  const budget = BATCH_TOKENS[network.store.backend];
  for (const { rows, length } of planBatches(sequences, architecture.outline.longest, budget)) {
    await job.pause();
    const own = rows.map((row) => sequences[row]);
    const { data } = await job.run(() => run(inputsOf(loaded, own, length)));
    const size = data.length / rows.length;
    rows.forEach((row, at) => take(data.subarray(at * size, (at + 1) * size), row));
    job.report(rows.length, sequences.length);
  }
}
