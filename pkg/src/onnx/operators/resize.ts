// Resize, one axis at a time. The host works out where each result reads from, and the device gathers and blends.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { checkShape } from "../../tensor.js";
import { type Call, type Operator, axesOf, expectShape } from "../call.js";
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
  // The conformance cases take the length before it is rounded down. docs/onnx.md says who does otherwise.
  align_corners: (at, { from, to, scale }) => (to > 1 ? (at * (from - 1)) / (Math.fround(from * scale) - 1) : 0),
  asymmetric: (at, { scale }) => at / scale,
};

const ROUNDINGS: Record<string, (position: number) => number> = {
  round_prefer_floor: (position) => Math.ceil(position - 0.5),
  round_prefer_ceil: (position) => Math.floor(position + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

function resizeAxis(call: Call, x: Value, axis: number, stretch: Stretch): Value {
  const coordinate = COORDINATES[call.text("coordinate_transformation_mode", "half_pixel")];
  const position = (at: number) => clamp(coordinate(at, stretch), 0, stretch.from - 1);
  const read = (round: (position: number) => number) =>
    pick(
      call,
      x,
      axis,
      Known.make([stretch.to], "i32", (at) => round(position(at))),
    );
  if (call.text("mode", "nearest") === "nearest") {
    // A scale is an f32, so a position within its rounding error of a tie is on the tie.
    return read((exact) => ROUNDINGS[call.text("nearest_mode", "round_prefer_floor")](Math.fround(exact)));
  }
  const blend = Known.make(
    x.shape.map((_, at) => (at === axis ? stretch.to : 1)),
    "f32",
    (at) => position(at) % 1,
  );
  const low = read(Math.floor);
  return blend.data.some(Boolean) ? low.add(read(Math.ceil).sub(low).mul(call.tracing.value(blend))) : low;
}

function resize(call: Call): Value {
  const { shape } = call;
  const axes = axesOf(call.list("axes") ?? range(shape.length), shape.length);
  const [scales, sizes] = [call.numbers(2) ?? [], call.integers(3) ?? []];
  const given = scales.length + sizes.length === axes.length && scales.length * sizes.length === 0;
  expectShape(given, `either scales ${show(scales)} or sizes ${show(sizes)} must have ${axes.length} numbers`);
  expectShape(
    scales.every((scale) => scale > 0),
    `scales ${show(scales)} must be above 0`,
  );
  const lengths = checkShape(
    axes.map((axis, at) => sizes[at] ?? Math.floor(Math.fround(shape[axis] * scales[at]))),
    "sizes",
  );
  return axes.reduce((x, axis, at) => {
    const [from, to] = [shape[axis], lengths[at]];
    const scale = scales[at] ?? to / from;
    return from === to && (scale === 1 || to === 0) ? x : resizeAxis(call, x, axis, { from, to, scale });
  }, call.value(0));
}

export const RESIZE: Operator = {
  since: 11,
  inputs: [1, 4],
  attributes: {
    mode: ["nearest", "linear"],
    coordinate_transformation_mode: Object.keys(COORDINATES),
    nearest_mode: Object.keys(ROUNDINGS),
    axes: "ints",
    antialias: [0],
    keep_aspect_ratio_policy: ["stretch"],
    // These three, and the input roi, make a difference only to cubic resizing and to cropping.
    cubic_coeff_a: "float",
    exclude_outside: [0, 1],
    extrapolation_value: "float",
  },
  known: [1, 2, 3],
  build: resize,
};
