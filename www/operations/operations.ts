// The timed operations, each beside the plain JavaScript that says what one element of its result must be.
import type { Value } from "rlx";
import { noise, product } from "../shared/numbers.js";

export interface Operation {
  title: string;
  inputs: number[][];
  output: number[];
  /** How many such results one run makes. */
  repeats?: number;
  /** `rows` holds a different set of row numbers for each repeat. */
  apply(a: Value, b: Value, rows: Value): Value;
  /** Element `i` of the first result. */
  expected(i: number): number;
  /** For one run. Without either, the inputs' and the output's bytes are counted. */
  flops?: number;
  bytes?: number;
}

export const inputValue = (input: number, i: number) => 2 * noise(2 * i + input) - 1;
const a = (i: number) => inputValue(0, i);
const b = (i: number) => inputValue(1, i);

export const TAKEN = 10;
export const takenRow = (repeat: number, i: number, rows: number) => Math.floor(rows * noise(repeat * TAKEN + i));

const div = (i: number, n: number) => Math.floor(i / n);
const sum = (length: number, term: (k: number) => number) =>
  Array.from({ length }, (_, k) => term(k)).reduce((x, y) => x + y);

/** `shrink` divides each operation's work by about that much. */
export function operations(shrink: number): Operation[] {
  const less = (size: number) => Math.ceil(size / shrink);
  const cube = [less(32), 1024, 1024];
  const side = 2 ** Math.floor(Math.log2(1024 / Math.cbrt(shrink)));
  const planes = less(256);
  const add = (title: string, right: number[], expected: Operation["expected"]): Operation => ({
    title,
    inputs: [cube, right],
    output: cube,
    apply: (x, y) => x.add(y),
    expected,
  });
  return [
    {
      title: "Matrix product",
      inputs: [
        [side, side],
        [side, side],
      ],
      output: [side, side],
      apply: (x, y) => x.matmul(y),
      expected: (i) => sum(side, (k) => a(div(i, side) * side + k) * b(k * side + (i % side))),
      flops: 2 * side ** 3,
    },
    add("Add", cube, (i) => a(i) + b(i)),
    {
      ...add(
        "Add, left side transposed",
        cube,
        (i) => a(i - (i % 2 ** 20) + (i % 1024) * 1024 + (div(i, 1024) % 1024)) + b(i),
      ),
      apply: (x, y) => x.transpose(1, 2).add(y),
    },
    add("Add a row", [1024], (i) => a(i) + b(i % 1024)),
    add("Add a column", [1, 1024, 1], (i) => a(i) + b(div(i, 1024) % 1024)),
    {
      title: "Negative",
      inputs: [[less(10000), 1000]],
      output: [less(10000), 1000],
      apply: (x) => x.neg(),
      expected: (i) => -a(i),
    },
    {
      title: "Exp",
      inputs: [[1000, 100]],
      output: [1000, 100],
      apply: (x) => x.exp(),
      expected: (i) => Math.exp(a(i)),
    },
    {
      title: "Logsumexp over the last axis",
      inputs: [[less(64), 10, 10000]],
      output: [less(64), 10],
      apply: (x) => x.logsumexp(-1),
      expected: (i) => Math.log(sum(10000, (k) => Math.exp(a(i * 10000 + k)))),
    },
    {
      title: `Take ${TAKEN} rows, 20 times`,
      inputs: [[less(10000), 500]],
      output: [TAKEN, 500],
      repeats: 20,
      apply: (x, _, rows) => x.take(rows),
      expected: (i) => a(takenRow(0, div(i, 500), less(10000)) * 500 + (i % 500)),
      bytes: 20 * 2 * 4 * TAKEN * 500,
    },
    {
      title: "Transpose (1, 0, 2) and flatten",
      inputs: [[planes, 256, 128]],
      output: [planes * 256 * 128],
      apply: (x) => x.permute([1, 0, 2]).reshape([-1]),
      expected: (i) => a(((div(i, 128) % planes) * 256 + div(i, 128 * planes)) * 128 + (i % 128)),
    },
  ];
}

/** In GFLOP/s or GB/s. */
export function rate({ flops, bytes, inputs, output }: Operation, ms: number): { value: number; unit: string } {
  const moved = bytes ?? 4 * [...inputs, output].reduce((total, shape) => total + product(shape), 0);
  return { value: (flops ?? moved) / ms / 1e6, unit: flops ? "GFLOP/s" : "GB/s" };
}
