// Operators that pick, join and reorder elements.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { checkShape, sizeOf } from "../../tensor.js";
import { type Call, type Operand, type Operator, axesOf, expectShape, missing } from "../call.js";
import { Known, range } from "../known.js";

export const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

/** The positions `indices` along an axis. A run of them is a view, and costs no kernel. */
export function pick({ tracing }: Call, x: Value, axis: number, indices: Known): Value {
  const [{ data }, size] = [indices, x.shape[axis]];
  const start = data[0] < 0 ? data[0] + size : data[0];
  const isRun = start >= 0 && start + data.length <= size && data.every((index, at) => index === data[0] + at);
  if (!isRun) return x.take(tracing.value(indices), axis);
  return x.slice(axis, start, start + data.length).reshape(x.shape.toSpliced(axis, 1, ...indices.shape));
}

function gather(call: Call): Operand {
  const [axis, indices] = [call.axis(0), call.inputs[1]!];
  const known = call.allKnown(call.shape.toSpliced(axis, 1, ...indices.shape));
  if (known) return known[0].take(known[1], axis);
  return indices instanceof Known ? pick(call, call.value(0), axis, indices) : call.value(0).take(indices, axis);
}

function transpose(call: Call): Operand {
  const rank = call.shape.length;
  const axes = axesOf(call.list("perm") ?? range(rank).reverse(), rank);
  expectShape(axes.length === rank, `perm ${show(axes)} must name each axis of ${show(call.shape)}`);
  return call.operand().permute(axes);
}

export function join(call: Call, parts: Operand[], axis: number): Operand {
  const size = parts.reduce((sum, { shape }) => sum + sizeOf(shape), 0);
  if (call.folds([size]) && parts.every((part) => part instanceof Known)) return Known.concat(parts, axis);
  const values = parts.map((part) => call.tracing.value(part));
  return call.g.concat(values, axis);
}

function slice(call: Call): Operand {
  const [starts, ends] = ["starts", "ends"].map((name, at) => call.integers(at + 1, name) ?? missing(name));
  const axes = axesOf(call.integers(3, "axes") ?? range(starts.length), call.shape.length);
  const steps = call.integers(4) ?? starts.map(() => 1);
  const agree = [ends, axes, steps].every(({ length }) => length === starts.length) && !steps.includes(0);
  expectShape(agree, `${[starts, ends, axes, steps].map(show).join(", ")} must be of one length, with no step of 0`);
  // A constant of any size is cut on the host, so that only the part in use reaches the device.
  return axes.reduce<Operand>((x, axis, at) => {
    const [size, step] = [x.shape[axis], steps[at]];
    const [from, to] = [starts[at], ends[at]].map((index) => (index < 0 ? index + size : index));
    if (step > 0 || size === 0) return x.slice(axis, clamp(from, 0, size), clamp(to, 0, size), Math.abs(step));
    return x.slice(axis, clamp(from, 0, size - 1), to < 0 ? undefined : Math.min(to, size - 1), step);
  }, call.inputs[0]!);
}

function split(call: Call): Operand[] {
  const [axis, count] = [call.axis(0), call.step.outputs.length];
  const size = call.shape[axis];
  const even = Math.ceil(size / count);
  const sizes = call.integers(1, "split") ?? range(count).map((at) => clamp(size - at * even, 0, even));
  const fits = sizes.every((part) => part >= 0) && sizes.reduce((sum, part) => sum + part, 0) === size;
  const agree = fits && sizes.length === count && call.number("num_outputs", count) === count;
  expectShape(agree, `an axis of ${size} cannot be split as ${show(sizes)} into ${count} outputs`);
  let end = 0;
  return sizes.map((part) => call.operand().slice(axis, end, (end += part)));
}

function tile(call: Call): Operand {
  const repeats = call.integers(1)!;
  expectShape(repeats.length === call.shape.length, `repeats ${show(repeats)} must match ${show(call.shape)}`);
  const result = checkShape(
    call.shape.map((size, axis) => size * repeats[axis]),
    "the result",
  );
  return repeats.reduce<Operand>((x, times, axis) => {
    if (times === 1) return x;
    const [outer, inner] = [sizeOf(x.shape.slice(0, axis)), sizeOf(x.shape.slice(axis))];
    return x.reshape([outer, 1, inner]).expand([outer, times, inner]).reshape(x.shape.with(axis, result[axis]));
  }, call.operand(result));
}

const modulo = (index: number, size: number) => ((index % size) + size) % size;
/** For each mode, where an index outside an axis reads from. */
const PADDINGS: Record<string, (index: number, size: number) => number> = {
  edge: (index, size) => clamp(index, 0, size - 1),
  wrap: modulo,
  reflect: (index, size) => (size === 1 ? 0 : size - 1 - Math.abs(modulo(index, 2 * size - 2) - (size - 1))),
};

function pad(call: Call): Value {
  const [rank, pads] = [call.shape.length, call.integers(1, "pads") ?? missing("pads")];
  const axes = axesOf(call.integers(3) ?? range(rank), rank);
  expectShape(
    pads.length === 2 * axes.length,
    `pads ${show(pads)} must have two numbers for each of ${axes.length} axes`,
  );
  const widths = range(rank).map((): [number, number] => [0, 0]);
  axes.forEach((axis, at) => (widths[axis] = [pads[at], pads[at + axes.length]]));
  const source = PADDINGS[call.text("mode", "constant")];
  const [crops, margins] = [Math.min, Math.max].map((bound) =>
    widths.map(([before, after]): [number, number] => [bound(before, 0), bound(after, 0)]),
  );
  // One side may crop past the data, into the padding of the other.
  if (!source)
    return call
      .value(0)
      .pad(margins, call.numbers(2, "value")?.[0] ?? 0)
      .pad(crops);

  return margins.reduce((x, [before, after], axis) => {
    const size = x.shape[axis];
    if (before + after === 0) return x;
    expectShape(size > 0, `axis ${axis} of ${show(x.shape)} has nothing to pad with`);
    return pick(
      call,
      x,
      axis,
      Known.make([before + size + after], "i32", (at) => source(at - before, size)),
    );
  }, call.value(0).pad(crops));
}

function depthToSpace(call: Call): Value {
  const [[n, c, h, w], block] = [call.shape, call.number("blocksize")];
  const depth = c / block ** 2;
  const fits = call.shape.length === 4 && block > 0 && Number.isInteger(depth);
  expectShape(
    fits,
    `${show(call.shape)} must be [batch, channels, height, width], with channels a multiple of ${block}²`,
  );
  const blocks =
    call.text("mode", "DCR") === "DCR"
      ? call.value(0).reshape([n, block, block, depth, h, w]).permute([0, 3, 4, 1, 5, 2])
      : call.value(0).reshape([n, depth, block, block, h, w]).permute([0, 1, 4, 2, 5, 3]);
  return blocks.reshape([n, depth, h * block, w * block]);
}

function spaceToDepth(call: Call): Value {
  const [[n, c, h, w], block] = [call.shape, call.number("blocksize")];
  const fits = call.shape.length === 4 && block > 0 && h % block === 0 && w % block === 0;
  expectShape(fits, `${show(call.shape)} must be [batch, channels, height, width], with sides a multiple of ${block}`);
  const blocks = call.value(0).reshape([n, c, h / block, block, w / block, block]);
  const order = call.text("mode", "DCR") === "DCR" ? [0, 3, 5, 1, 2, 4] : [0, 1, 3, 5, 2, 4];
  return blocks.permute(order).reshape([n, c * block ** 2, h / block, w / block]);
}

function trilu(call: Call): Value {
  const { g, shape } = call;
  expectShape(shape.length >= 2, `${show(shape)} must have at least two axes`);
  const diagonal = g.arange(shape.at(-1)!).sub(g.arange(shape.at(-2)!).unsqueeze(1));
  const k = call.optional(1)?.reshape([]) ?? 0;
  return g.where(call.number("upper", 1) ? diagonal.ge(k) : diagonal.le(k), call.value(0), 0);
}

export const MOVEMENT: Record<string, Operator> = {
  Gather: { inputs: [2, 2], attributes: { axis: "int" }, folds: true, build: gather },
  Transpose: { attributes: { perm: "ints" }, folds: true, build: transpose },
  Concat: {
    since: 4,
    inputs: [1, Infinity],
    attributes: { axis: "int" },
    required: ["axis"],
    folds: true,
    build: (call) => join(call, call.inputs as Operand[], call.axis()),
  },
  Slice: {
    inputs: [1, 5],
    attributes: { starts: "ints", ends: "ints", axes: "ints" },
    known: [1, 2, 3, 4],
    folds: true,
    build: slice,
  },
  Split: {
    since: 2,
    inputs: [1, 2],
    outputs: Infinity,
    attributes: { axis: "int", split: "ints", num_outputs: "int" },
    known: [1],
    folds: true,
    build: split,
  },
  Tile: { since: 6, inputs: [2, 2], known: [1], folds: true, build: tile },
  Pad: {
    since: 2,
    inputs: [1, 4],
    attributes: { mode: ["constant", ...Object.keys(PADDINGS)], pads: "ints", value: "float" },
    known: [1, 2, 3],
    build: pad,
  },
  DepthToSpace: {
    attributes: { blocksize: "int", mode: ["DCR", "CRD"] },
    required: ["blocksize"],
    build: depthToSpace,
  },
  SpaceToDepth: {
    attributes: { blocksize: "int", mode: ["DCR", "CRD"] },
    required: ["blocksize"],
    build: spaceToDepth,
  },
  Trilu: { inputs: [1, 2], attributes: { upper: "int" }, build: trilu },
};
