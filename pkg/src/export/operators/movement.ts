// Operators that rearrange elements, or pick them by index.
import { axesOf, axisOf, listOf, range, sidesOf } from "../axes.js";
import type { Builder, Wire } from "../builder.js";
import { filled } from "./elementwise.js";
import type { Context, Operand, Translations } from "./table.js";

/** Past either end of any axis. */
const FAR = 2 ** 31 - 1;
const withinReach = (index: number) => Math.min(Math.max(index, -FAR), FAR);
const PAD_MODES = { reflect: "reflect", replicate: "edge", circular: "wrap" };

const reshape = (b: Builder, [x]: [Operand], _: object, { result }: Context) => b.reshape(x, result.shape);

function split(b: Builder, [x]: [Operand], attributes: { axis: number }, { results }: Context): Wire[] {
  const axis = axisOf(attributes.axis, x.shape.length);
  const sizes = b.integers(results.map(({ shape }) => shape[axis]));
  return b.several(
    "Split",
    [x, sizes],
    { axis },
    results.map(({ type }) => type),
  );
}

type Widths = readonly (readonly number[] | number)[] | number;

/** The widths before each axis, and those after. */
function sidesOfWidths(widths: Widths): number[][] {
  const pairs = (typeof widths === "number" ? [widths] : widths).map((pair) => sidesOf(pair));
  return [0, 1].map((side) => pairs.map((pair) => pair[side]));
}

/** Applies the negative widths. */
function cropped(b: Builder, x: Wire, widths: Widths): Wire {
  const [before, after] = sidesOfWidths(widths);
  if ([...before, ...after].every((width) => width >= 0)) return x;
  const starts = before.map((width) => Math.max(-width, 0));
  const ends = after.map((width) => (width < 0 ? width : FAR));
  return b.slice(x, range(before.length), starts, ends);
}

/** Applies the positive widths. */
function padded(b: Builder, x: Wire, widths: Widths, mode: string): Wire {
  const pads = sidesOfWidths(widths).flatMap((side) => side.map((width) => Math.max(width, 0)));
  return pads.length === 0 ? x : b.add("Pad", [x, b.integers(pads)], { mode });
}

/** Rlx clamps an index that was computed, where ONNX fails. */
function indicesWithin(b: Builder, indices: Operand, least: number, size: number): Wire {
  const whole = b.cast(indices, "int64");
  return indices.isGiven ? whole : b.add("Clip", [whole, b.scalar(least, "int64"), b.scalar(size - 1, "int64")]);
}

const scatter =
  (reduction: string) =>
  (b: Builder, [x, indices, source]: Operand[], attributes: { axis: number }, { result }: Context) => {
    const axes = range(x.shape.length);
    const axis = axisOf(attributes.axis, axes.length);
    // The source may be larger than the indices.
    const used = b.slice(
      b.cast(source, result.type),
      axes,
      axes.map(() => 0),
      indices.shape,
    );
    const inputs = [b.cast(x, result.type), indicesWithin(b, indices, 0, x.shape[axis]), used];
    return b.add("ScatterElements", inputs, { axis, reduction });
  };

const triangle =
  (upper: number) =>
  (b: Builder, [x]: [Operand], { diagonal }: { diagonal: number }) =>
    b.add("Trilu", [x, b.scalar(withinReach(diagonal), "int64")], { upper });

export const MOVEMENT: Translations = {
  reshape,
  flattenWith: reshape,
  squeeze: (b, [x], { axis }, { result }) =>
    result.shape.length === x.shape.length ? x : b.add("Squeeze", [x, b.integers([axis])]),
  unsqueeze: (b, [x], { axis }) => b.add("Unsqueeze", [x, b.integers([axis])]),
  permute: (b, [x], { axes }) =>
    x.shape.length === 0 ? x : b.add("Transpose", [x], { perm: axesOf(axes, x.shape.length) }),
  transpose(b, [x], attributes) {
    const [first, second] = axesOf([attributes.a, attributes.b], x.shape.length);
    const perm = range(x.shape.length).with(first, second).with(second, first);
    return b.add("Transpose", [x], { perm });
  },
  expand(b, [x], { shape }, { result }) {
    // onnxruntime's optimiser takes a size of 0 to mean no change.
    if (listOf(shape).includes(0)) return filled(b, result.shape, 0, x.type);
    return b.add("Expand", [x, b.integers(listOf(shape).map((size) => (size < 0 ? 1 : size)))]);
  },
  tile(b, [x], attributes, { result }) {
    const rank = result.shape.length;
    const repeats = listOf(attributes.repeats);
    const wide = rank > x.shape.length ? b.add("Unsqueeze", [x, b.integers(range(rank - x.shape.length))]) : x;
    return rank === 0 ? x : b.add("Tile", [wide, b.integers([...Array(rank - repeats.length).fill(1), ...repeats])]);
  },
  flip(b, [x], attributes) {
    const axes = listOf(attributes.axes).length === 0 ? [] : axesOf(attributes.axes, x.shape.length);
    const each = (value: number) => axes.map(() => value);
    return axes.length === 0 ? x : b.slice(x, axes, each(-1), each(-FAR), each(-1));
  },
  slice(b, [x], { axis, start, end, step }) {
    // Going backwards from before the first element, Python gives nothing and ONNX gives that element.
    const isEmpty = step < 0 && start < -x.shape[axisOf(axis, x.shape.length)];
    const [from, to] = isEmpty ? [0, 0] : [start, end ?? Math.sign(step) * FAR].map(withinReach);
    return b.slice(x, [axis], [from], [to], [step]);
  },
  split,
  splitWith: split,
  chunk: split,
  concat: (b, values, { axis }, { result }) =>
    b.add(
      "Concat",
      values.map((value) => b.cast(value, result.type)),
      { axis },
    ),
  // A width may be negative at some sizes only, as in padding to a fixed length, so the crop is left to Pad.
  pad(b, [x], { widths, value }, { result: { type } }) {
    const pads = sidesOfWidths(widths).flat();
    return pads.length === 0 ? x : b.add("Pad", [b.cast(x, type), b.integers(pads), b.scalar(value, type)]);
  },
  // A circle is cropped before it is joined, and the other modes read what is cropped too.
  padWith: (b, [x], { widths, mode }) =>
    mode === "circular"
      ? padded(b, cropped(b, x, widths), widths, PAD_MODES[mode])
      : cropped(b, padded(b, x, widths, PAD_MODES[mode]), widths),
  tril: triangle(0),
  triu: triangle(1),

  take(b, [x, indices], { axis }) {
    const size = x.shape[axisOf(axis, x.shape.length)];
    return b.add("Gather", [x, indicesWithin(b, indices, -size, size)], { axis });
  },
  gather: (b, [x, indices], { axis }) =>
    b.add("GatherElements", [x, indicesWithin(b, indices, 0, x.shape[axisOf(axis, x.shape.length)])], { axis }),
  scatter: scatter("none"),
  scatterAdd: scatter("add"),
};
