// Resize, one axis at a time. The host works out where each result reads from, and the device gathers and blends.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { checkShape } from "../../tensor.js";
import { type Call, type Operator, axesOf, expectShape } from "../call.js";
import type { Element } from "../elements.js";
import { Known, range } from "../known.js";
import { clamp, pick } from "./movement.js";

interface Stretch {
  from: number;
  to: number;
  scale: number;
}

const halfPixel = (at: number, { scale }: Stretch) => (at + 0.5) / scale - 0.5;

/** From a position in the result to one in the input. */
const COORDINATES: Record<string, (at: number, stretch: Stretch) => number> = {
  half_pixel: halfPixel,
  half_pixel_symmetric: (at, stretch) => halfPixel(at, stretch) + (stretch.from - stretch.to / stretch.scale) / 2,
  pytorch_half_pixel: (at, stretch) => (stretch.to > 1 ? halfPixel(at, stretch) : 0),
  tf_half_pixel_for_nn: (at, { scale }) => (at + 0.5) / scale,
  align_corners: (at, { from, to }) => (to > 1 ? (at * (from - 1)) / (to - 1) : 0),
  asymmetric: (at, { scale }) => at / scale,
};

const ROUNDINGS: Record<string, (position: number) => number> = {
  round_prefer_floor: (position) => Math.ceil(position - 0.5),
  round_prefer_ceil: (position) => Math.floor(position + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

/** The weight of a pixel by its distance, which is 0 from `reach` on. */
interface Filter {
  reach: number;
  weight(distance: number): number;
}

function filterOf(call: Call): Filter {
  if (call.text("mode", "nearest") === "linear") return { reach: 1, weight: (distance) => 1 - distance };
  const a = call.number("cubic_coeff_a", -0.75);
  return { reach: 2, weight: (d) => (d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) ** 2) };
}

/** A weighted sum of the pixels around each position. Antialiasing widens the filter as much as the axis shrinks. */
function filterAxis(call: Call, x: Value, axis: number, stretch: Stretch, position: (at: number) => number): Value {
  const { reach, weight } = filterOf(call);
  const widening = call.number("antialias", 0) ? Math.max(1 / stretch.scale, 1) : 1;
  const taps = 2 * Math.ceil(reach * widening);
  const excludesOutside = call.number("exclude_outside", 0) === 1;
  const [pixels, weights] = (["i32", "f32"] as const).map((dtype) => Known.make([taps, stretch.to], dtype, () => 0));
  for (const at of range(stretch.to)) {
    const around = range(taps, Math.floor(position(at)) + 1 - taps / 2);
    const shares = around.map((pixel) => {
      const distance = Math.abs(pixel - position(at)) / widening;
      const isOutside = pixel < 0 || pixel >= stretch.from;
      return distance >= reach || (excludesOutside && isOutside) ? 0 : weight(distance);
    });
    const total = shares.reduce((sum, share) => sum + share);
    around.forEach((pixel, tap) => {
      pixels.data[tap * stretch.to + at] = clamp(pixel, 0, stretch.from - 1);
      weights.data[tap * stretch.to + at] = shares[tap] / total;
    });
  }
  const alongAxis = call.tracing.value(weights.reshape([taps, stretch.to, ...x.shape.slice(axis + 1).fill(1)]));
  const sums = x.take(call.tracing.value(pixels), axis).mul(alongAxis).sum(axis);
  return call.type.integer ? saturated(sums, call.type) : sums;
}

/** A cubic filter overshoots, which must not wrap a picture of bytes round. */
function saturated(x: Value, { name }: Element): Value {
  if (name === "U8") return x.round().clamp(0, 255);
  return name === "I8" ? x.round().clamp(-128, 127) : x.round();
}

/** Upsample, and Resize before opset 11, have no attributes for the coordinates or the rounding. */
const isEarly = (call: Call) => call.step.op === "Upsample" || call.tracing.opset < 11;

function resizeAxis(call: Call, x: Value, axis: number, stretch: Stretch): Value {
  const mode = call.text("mode", "nearest");
  const mapping = call.text("coordinate_transformation_mode", isEarly(call) ? "asymmetric" : "half_pixel");
  const coordinate = (at: number) => COORDINATES[mapping](at, stretch);
  if (mode === "cubic" || (mode === "linear" && call.number("antialias", 0) && stretch.scale < 1)) {
    return filterAxis(call, x, axis, stretch, coordinate);
  }
  const position = (at: number) => clamp(coordinate(at), 0, stretch.from - 1);
  const read = (round: (position: number) => number) =>
    pick(
      call,
      x,
      axis,
      Known.make([stretch.to], "i32", (at) => round(position(at))),
    );
  if (mode === "nearest") {
    const early = stretch.scale < 1 ? "ceil" : "floor";
    const round = ROUNDINGS[call.text("nearest_mode", isEarly(call) ? early : "round_prefer_floor")];
    // A scale is an f32, so a position within its rounding error of a tie is on the tie.
    return read((exact) => round(Math.fround(exact)));
  }
  const blend = Known.make(
    x.shape.map((_, at) => (at === axis ? stretch.to : 1)),
    "f32",
    (at) => position(at) % 1,
  );
  const low = read(Math.floor);
  return blend.data.some(Boolean) ? low.add(read(Math.ceil).sub(low).mul(call.tracing.value(blend))) : low;
}

/** How each of the axes, whose lengths are `lengths`, is to change. */
function stretchesOf(call: Call, lengths: number[]): Stretch[] {
  const scales = (isEarly(call) ? call.numbers(1, "scales") : call.numbers(2)) ?? [];
  const sizes = call.integers(3) ?? [];
  const given = scales.length + sizes.length === lengths.length && scales.length * sizes.length === 0;
  expectShape(given, `either scales ${show(scales)} or sizes ${show(sizes)} must have ${lengths.length} numbers`);
  expectShape(
    scales.every((scale) => scale > 0),
    `scales ${show(scales)} must be above 0`,
  );
  if (scales.length > 0) {
    return lengths.map((from, at) => ({ from, to: Math.floor(Math.fround(from * scales[at])), scale: scales[at] }));
  }
  const ratios = lengths.map((from, at) => sizes[at] / from);
  const policy = call.text("keep_aspect_ratio_policy", "stretch");
  if (policy === "stretch") return lengths.map((from, at) => ({ from, to: sizes[at], scale: ratios[at] }));
  const scale = policy === "not_larger" ? Math.min(...ratios) : Math.max(...ratios);
  return lengths.map((from) => ({ from, to: Math.round(from * scale), scale }));
}

function resize(call: Call): Value {
  const { shape } = call;
  const axes = axesOf(call.list("axes") ?? range(shape.length), shape.length);
  const stretches = stretchesOf(
    call,
    axes.map((axis) => shape[axis]),
  );
  checkShape(
    stretches.map(({ to }) => to),
    "sizes",
  );
  return axes.reduce((x, axis, at) => {
    const { from, to, scale } = stretches[at];
    if (to === 0) return x.slice(axis, 0, 0);
    return from === to && scale === 1 ? x : resizeAxis(call, x, axis, stretches[at]);
  }, call.value(0));
}

export const RESIZES: Record<string, Operator> = {
  Resize: {
    since: 10,
    inputs: [1, 4],
    attributes: {
      mode: ["nearest", "linear", "cubic"],
      coordinate_transformation_mode: Object.keys(COORDINATES),
      nearest_mode: Object.keys(ROUNDINGS),
      axes: "ints",
      antialias: [0, 1],
      keep_aspect_ratio_policy: ["stretch", "not_larger", "not_smaller"],
      cubic_coeff_a: "float",
      exclude_outside: [0, 1],
      // This, and the input roi, make a difference only to cropping.
      extrapolation_value: "float",
    },
    known: [1, 2, 3],
    build: resize,
  },
  Upsample: {
    since: 7,
    inputs: [1, 2],
    attributes: { mode: ["nearest", "linear"], scales: "floats" },
    known: [1],
    build: resize,
  },
};
