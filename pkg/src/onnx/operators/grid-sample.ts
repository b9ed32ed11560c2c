// GridSample: reading a tensor at computed places, over any number of axes. AffineGrid computes such places.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { checkShape, sameShape, sizeOf } from "../../tensor.js";
import { type Call, type Operator, expectShape } from "../call.js";
import { range } from "../known.js";

/** The pixels that each place reads, and their weights. Both are [taps, batch, places]. */
interface Taps {
  pixels: Value;
  weights: Value;
}

/** Keys' cubic kernel, with the coefficient -0.75, at a distance of at most 1 and at one from 1 to 2. */
const cubicNear = (distance: Value) => distance.mul(1.25).sub(2.25).mul(distance.square()).add(1);
const cubicFar = (distance: Value) => distance.sub(1).mul(distance.sub(2).square()).mul(-0.75);

/** `place` is in pixels. The pixels may lie outside the tensor. */
function tapsAround({ g }: Call, place: Value, mode: string): Taps {
  if (mode === "nearest") return { pixels: place.round().unsqueeze(0), weights: g.full([1, ...place.shape], 1) };
  const left = place.floor();
  const [toLeft, toRight] = [place.sub(left), left.add(1).sub(place)];
  const weights =
    mode === "linear"
      ? [toRight, toLeft]
      : [cubicFar(toLeft.add(1)), cubicNear(toLeft), cubicNear(toRight), cubicFar(toRight.add(1))];
  const pixels = range(weights.length, 1 - weights.length / 2).map((offset) => left.add(offset));
  return { pixels: g.stack(pixels), weights: g.stack(weights) };
}

/** Mirrors pixels into an axis: about the centres of its end pixels if `aligned`, and otherwise about its edges. */
function reflected(pixels: Value, size: number, aligned: boolean): Value {
  const period = aligned ? Math.max(2 * size - 2, 1) : 2 * size;
  const wrapped = pixels.remainder(period);
  return wrapped.minimum(wrapped.neg().add(aligned ? period : period - 1));
}

function gridSample(call: Call): Value {
  const [{ g }, x, grid] = [call, call.value(0), call.value(1)];
  const [batch, channels, ...sizes] = x.shape;
  const agree = grid.shape.length === x.shape.length && grid.shape[0] === batch && grid.shape.at(-1) === sizes.length;
  expectShape(agree && sizes.length > 0, `the grid ${show(grid.shape)} does not suit the input ${show(x.shape)}`);
  // Before opset 20, the modes were called bilinear and bicubic.
  const mode = call.text("mode", "linear").replace(/^bi/, "");
  const padding = call.text("padding_mode", "zeros");
  const alignCorners = call.number("align_corners", 0) === 1;
  if (sizes.length === 2 && mode !== "cubic" && (padding === "zeros" || padding === "border")) {
    return x.gridSample(grid, { mode: mode === "linear" ? "bilinear" : "nearest", padding, alignCorners });
  }

  const places = grid.shape.slice(1, -1);
  const flat = [batch, sizeOf(places)];
  // The grid's coordinates are in the opposite order to the axes.
  const coordinates = grid.split(1, -1).reverse();
  let pixels = g.arange(batch).reshape([1, batch, 1]);
  let weights = g.full([1, 1, 1], 1);
  sizes.forEach((size, axis) => {
    const unit = coordinates[axis].reshape(flat).add(1);
    const own = tapsAround(call, alignCorners ? unit.mul((size - 1) / 2) : unit.mul(size).sub(1).mul(0.5), mode);
    const moved = padding === "reflection" ? reflected(own.pixels, size, alignCorners) : own.pixels;
    const inside = moved.clamp(0, size - 1);
    const counted = padding === "zeros" ? g.where(inside.eq(moved), own.weights, 0) : own.weights;
    // Each tap so far goes with each tap of this axis.
    pixels = pixels.mul(size).unsqueeze(1).add(inside.cast("i32")).flatten(0, 1);
    weights = weights.unsqueeze(1).mul(counted).flatten(0, 1);
  });
  const byPixel = x.flatten(2).transpose(1, 2).flatten(0, 1);
  const sums = byPixel.take(pixels).mul(weights.unsqueeze(-1)).sum(0);
  return sums.transpose(1, 2).reshape([batch, channels, ...places]);
}

function affineGrid(call: Call): Value {
  const [{ g }, theta, size] = [call, call.value(0), call.integers(1)!];
  const [batch, , ...sizes] = checkShape(size, "size");
  const fits = sizes.length > 0 && sameShape(theta.shape, [batch, sizes.length, sizes.length + 1]);
  expectShape(fits, `theta ${show(theta.shape)} does not suit the size ${show(size)}`);
  const coordinates = sizes.map((length, axis) => {
    const span = call.number("align_corners", 0) ? Math.max(length - 1, 1) : length;
    const line = g
      .arange(length)
      .mul(2)
      .sub(length - 1)
      .div(span);
    return line.reshape(sizes.map(() => 1).with(axis, length)).expand(sizes);
  });
  const places = g.stack([...coordinates.reverse(), g.full(sizes, 1)], -1).flatten(0, -2);
  return places.matmul(theta.transpose(1, 2)).reshape([batch, ...sizes, sizes.length]);
}

export const AFFINE_GRID: Operator = {
  inputs: [2, 2],
  attributes: { align_corners: [0, 1] },
  known: [1],
  build: affineGrid,
};

export const GRID_SAMPLE: Operator = {
  inputs: [2, 2],
  attributes: {
    mode: ["nearest", "linear", "cubic", "bilinear", "bicubic"],
    padding_mode: ["zeros", "border", "reflection"],
    align_corners: [0, 1],
  },
  build: gridSample,
};
