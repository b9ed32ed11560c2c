// Arithmetic, statistics and indexing, as src/ops defines them.
import { Graph } from "../../graph/graph.js";
import type { AttributesOf, Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../tensor.js";
import { axesOf, axisOf } from "../axes.js";
import type { Compositions } from "./table.js";

const areIntegers = (a: Value, b: Value) => a.dtype === "i32" && b.dtype === "i32";

/** `exact`, but near 0 the power series whose coefficients these are, from that of `x` on. */
function withSeries(trace: Trace, x: Value, exact: Value, coefficients: number[]): Value {
  const series = coefficients
    .slice(0, -1)
    .reduceRight((sum, next) => sum.add(next).mul(x), x.mul(coefficients.at(-1)!));
  return new Graph(trace).where(x.abs().lt(0.05), series, exact);
}

/** The remainder with the sign of `a`, and whether Python's differs from it. An integer over 0 leaves 0. */
function truncatedRemainder(trace: Trace, a: Value, b: Value): [rest: Value, wraps: Value] {
  const rest = areIntegers(a, b)
    ? new Graph(trace).where(b, a.sub(trace.add("quotient", [a, b], {}).mul(b)), 0)
    : trace.add("fmod", [a, b], {});
  return [rest, rest.ne(0).mul(rest.lt(0).ne(b.lt(0)))];
}

function variance(trace: Trace, [x]: [Value], { axes, keepDims, correction }: AttributesOf<"variance">): Value {
  const reduced = axesOf(axes, x.shape.length);
  const samples = new Graph(trace).constant(sizeOf(reduced.map((axis) => x.shape[axis])));
  return x.sub(x.mean(reduced, true)).square().sum(reduced, keepDims).div(samples.sub(correction).relu());
}

export function rmsNorm(x: Value, weight: Value | undefined, eps: number): Value {
  const floats = x.cast("f32");
  const scaled = floats.div(floats.square().mean(-1, true).add(eps).sqrt());
  return weight ? scaled.mul(weight) : scaled;
}

export const ARITHMETIC: Compositions = {
  square: (_, [x]) => x.mul(x),
  silu: (_, [x]) => x.mul(x.sigmoid()),
  rsqrt: (trace, [x]) => new Graph(trace).constant(1).div(x.sqrt()),
  log1p(trace, [given]) {
    const x = given.cast("f32");
    return withSeries(trace, x, x.add(1).log(), [1, -1 / 2, 1 / 3, -1 / 4, 1 / 5]);
  },
  expm1(trace, [given]) {
    const x = given.cast("f32");
    return withSeries(trace, x, x.exp().sub(1), [1, 1 / 2, 1 / 6, 1 / 24]);
  },
  remainder(trace, [a, b]) {
    const [rest, wraps] = truncatedRemainder(trace, a, b);
    return new Graph(trace).where(wraps, rest.add(b), rest);
  },
  floorDiv(trace, [a, b]) {
    const [rest, wraps] = truncatedRemainder(trace, a, b);
    if (areIntegers(a, b)) return trace.add("quotient", [a, b], {}).sub(wraps);
    return new Graph(trace).where(b.eq(0), a.div(b), a.sub(rest).div(b).round().sub(wraps));
  },

  variance,
  std: (trace, inputs, attributes) => variance(trace, inputs, attributes).sqrt(),
  normalize: (_, [x], { axis }) => x.div(x.norm(axis, true).maximum(1e-12)),
  rmsNorm: (_, [x, weight], { eps }) => rmsNorm(x, weight, eps),

  stack: (trace, values, { axis }) =>
    new Graph(trace).concat(
      values.map((value) => value.unsqueeze(axis)),
      axis,
    ),
  oneHot: (trace, [labels], { classes }) =>
    labels.cast("i32").unsqueeze(-1).eq(new Graph(trace).arange(classes)).cast("f32"),
  roll(trace, [x], { shift, axis }) {
    const size = x.shape[axisOf(axis, x.shape.length)];
    return size === 0 ? x : x.take(new Graph(trace).arange(size).sub(shift).remainder(size), axis);
  },
};
