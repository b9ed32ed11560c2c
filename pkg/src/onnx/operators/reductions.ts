// Operators that reduce axes, or that sum or rank along one.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../tensor.js";
import { type Call, type Operand, type Operator, axesOf, expectShape, missing } from "../call.js";
import { BOOL, type Element, INT64 } from "../elements.js";
import { Known, range } from "../known.js";

interface Reducer {
  /** Keeps the axes. */
  onDevice(x: Value, axes: number[]): Value;
  onHost?(a: number, b: number): number;
  /** The result over no elements. */
  empty: number;
}

/** An infinity is an integer type's extreme. */
function bounded(value: number, type: Element): number {
  if (!type.integer || Number.isFinite(value)) return value;
  if (type === BOOL) return Number(value > 0);
  const bits = Math.min(8 * type.bytes, 32);
  if (type.name.startsWith("U")) return value > 0 ? Math.min(2 ** bits, 2 ** 31) - 1 : 0;
  return value > 0 ? 2 ** (bits - 1) - 1 : value < 0 ? -(2 ** (bits - 1)) : 0;
}

function reduce(call: Call, { onDevice, onHost, empty }: Reducer, axes: number[], keep: boolean): Operand {
  const [x] = call.inputs;
  const shape = call.shape.flatMap((size, axis) => (!axes.includes(axis) ? [size] : keep ? [1] : []));
  if (axes.some((axis) => call.shape[axis] === 0)) {
    return Known.make(shape, call.dtype, () => bounded(empty, call.type));
  }
  if (onHost && x instanceof Known && call.folds(call.shape)) {
    const { data } = x.reduce(axes, onHost, empty);
    return new Known(data.map(call.type.fit), shape, call.dtype);
  }
  // To the core, no axes mean all of them.
  return (axes.length > 0 ? onDevice(call.value(0), axes) : onDevice(call.value(0).unsqueeze(0), [0])).reshape(shape);
}

/** The axes that a Reduce node names. */
export function reducedAxes(call: Call): number[] {
  const given = call.integers(1, "axes") ?? [];
  const all = given.length === 0 && !call.number("noop_with_empty_axes", 0);
  return all ? range(call.shape.length) : axesOf(given, call.shape.length);
}

const reduction = (reducer: Reducer): Operator => ({
  inputs: [1, 2],
  attributes: { axes: "ints", keepdims: [0, 1], noop_with_empty_axes: [0, 1] },
  known: [1],
  folds: reducer.onHost !== undefined,
  build: (call) => reduce(call, reducer, reducedAxes(call), call.number("keepdims", 1) === 1),
});

const globalPool = (reducer: Reducer): Operator => ({
  build(call) {
    expectShape(call.shape.length >= 2, `${show(call.shape)} must be [batch, channels, ...]`);
    return reduce(call, reducer, range(call.shape.length - 2, 2), true);
  },
});

const position = (method: "argmax" | "argmin"): Operator => ({
  attributes: { axis: "int", keepdims: [0, 1], select_last_index: [0, 1] },
  types: () => [INT64],
  build(call) {
    const [x, axis] = [call.value(0), call.axis(0)];
    const last = call.number("select_last_index", 0);
    const first = (last ? x.flip(axis) : x)[method](axis);
    const found = last ? first.neg().add(x.shape[axis] - 1) : first;
    return call.number("keepdims", 1) ? found.unsqueeze(axis) : found;
  },
});

function cumulativeSum(call: Call): Operand {
  const given = call.integers(1)!;
  expectShape(given.length === 1, `axis ${show(given)} must be one number`);
  const [{ shape }, [axis]] = [call, axesOf(given, call.shape.length)];
  const [isExclusive, isReversed] = [call.number("exclusive", 0) === 1, call.number("reverse", 0) === 1];
  const x = call.operand();
  if (sizeOf(shape) === 0) return x;
  if (x instanceof Known) {
    const [inner, sums] = [sizeOf(shape.slice(axis + 1)), new Float64Array(x.data.length)];
    // Reversing all the elements reverses each line.
    const terms = isReversed ? x.data.toReversed() : x.data;
    terms.forEach((term, at) => {
      const isFirst = Math.floor(at / inner) % shape[axis] === 0;
      if (isFirst) sums[at] = isExclusive ? 0 : term;
      else sums[at] = call.type.fit(sums[at - inner] + (isExclusive ? terms[at - inner] : term));
    });
    return new Known(isReversed ? sums.reverse() : sums, shape, call.dtype);
  }
  const inOrder = (y: Value) => (isReversed ? y.flip(axis) : y);
  const shifted = (y: Value) => y.slice(axis, 0, -1).pad(shape.map((_, at) => [at === axis ? 1 : 0, 0]));
  return inOrder((isExclusive ? shifted(inOrder(x)) : inOrder(x)).cumsum(axis));
}

/** The positions of the `k` first values of a row, in the device's order: stable, with NaN as the largest. */
function ranked(row: Float64Array, k: number, largest: boolean): number[] {
  const compare = (a: number, b: number) => (a === b ? 0 : a - b || Number(Number.isNaN(a)) - Number(Number.isNaN(b)));
  const sign = largest ? -1 : 1;
  // A typed array sorts quickly, and gives the value past which no position need be compared again.
  const last = row.toSorted()[largest ? row.length - k : k - 1];
  const candidates = range(row.length).filter((at) => sign * compare(row[at], last) <= 0);
  return candidates.sort((a, b) => sign * compare(row[a], row[b])).slice(0, k);
}

function topKOnHost(x: Known, k: number, axis: number, largest: boolean): Known[] {
  const swap = range(x.shape.length)
    .with(axis, x.shape.length - 1)
    .with(-1, axis);
  const { data, shape } = x.permute(swap);
  const size = x.shape[axis];
  const positions = range(data.length / size).flatMap((row) =>
    ranked(data.subarray(row * size, (row + 1) * size), k, largest),
  );
  const values = positions.map((position, at) => data[Math.floor(at / k) * size + position]);
  return [Known.of(values, x.dtype, shape.with(-1, k)), Known.of(positions, "i32", shape.with(-1, k))].map((result) =>
    result.permute(swap),
  );
}

function topK(call: Call): Operand[] {
  const [axis, counts] = [call.axis(-1), call.integers(1, "k") ?? missing("k")];
  const [k] = counts;
  const fits = counts.length === 1 && k >= 0 && k <= call.shape[axis];
  expectShape(fits, `k ${show(counts)} must be one number, from 0 to the ${call.shape[axis]} of axis ${axis}`);
  const shape = call.shape.with(axis, k);
  if (sizeOf(shape) === 0) return [Known.of([], call.dtype, shape), Known.of([], "i32", shape)];
  const [x, largest] = [call.operand(), call.number("largest", 1) === 1];
  if (x instanceof Known) return topKOnHost(x, k, axis, largest);
  const { values, indices } = x.topk(k, axis, largest);
  return [values, indices];
}

const MEAN: Reducer = { onDevice: (x, axes) => x.mean(axes, true), empty: NaN };
const MAX: Reducer = { onDevice: (x, axes) => x.max(axes, true), onHost: Math.max, empty: -Infinity };

export const REDUCTIONS: Record<string, Operator> = {
  ReduceSum: reduction({ onDevice: (x, axes) => x.sum(axes, true), onHost: (a, b) => a + b, empty: 0 }),
  ReduceMean: reduction(MEAN),
  ReduceMax: reduction(MAX),
  ReduceMin: reduction({ onDevice: (x, axes) => x.min(axes, true), onHost: Math.min, empty: Infinity }),
  ReduceL2: reduction({ onDevice: (x, axes) => x.norm(axes, true), empty: 0 }),
  ReduceL1: reduction({ onDevice: (x, axes) => x.abs().sum(axes, true), empty: 0 }),
  ReduceSumSquare: reduction({ onDevice: (x, axes) => x.mul(x).sum(axes, true), empty: 0 }),
  ReduceProd: reduction({ onDevice: (x, axes) => x.prod(axes, true), onHost: (a, b) => a * b, empty: 1 }),
  ReduceLogSum: reduction({ onDevice: (x, axes) => x.sum(axes, true).log(), empty: -Infinity }),
  ReduceLogSumExp: reduction({ onDevice: (x, axes) => x.logsumexp(axes, true), empty: -Infinity }),
  GlobalAveragePool: globalPool(MEAN),
  GlobalMaxPool: globalPool(MAX),
  ArgMax: position("argmax"),
  ArgMin: position("argmin"),
  CumSum: {
    inputs: [2, 2],
    attributes: { exclusive: [0, 1], reverse: [0, 1] },
    known: [1],
    folds: true,
    build: cumulativeSum,
  },
  // Where `sorted` is 0, any order will do, the sorted one included.
  TopK: {
    inputs: [1, 2],
    outputs: 2,
    attributes: { axis: "int", k: "int", largest: [0, 1], sorted: [0, 1] },
    known: [1],
    folds: true,
    types: ([x]) => [x, INT64],
    build: topK,
  },
};
