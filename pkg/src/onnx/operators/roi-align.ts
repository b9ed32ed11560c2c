// RoiAlign: each box of a feature map, resampled to a few bins. A bin joins a small grid of bilinear samples.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../tensor.js";
import { type Call, type Operand, type Operator, expectShape } from "../call.js";
import { Known } from "../known.js";

/** Along one axis, the pixels that each bin reads, and their weights. All are [boxes, bins, taps], or broadcast to it. */
interface Taps {
  pixels: Value;
  weights: Value;
  /** Whether a tap is one of its box's own samples, since a small box may have fewer than others. */
  isUsed: Value;
  /** The samples in a bin. */
  count: Value;
}

/** Before opset 16 there was no attribute, and boxes were not shifted by half a pixel. */
function isShifted(call: Call): boolean {
  const usual = call.tracing.opset >= 16 ? "half_pixel" : "output_half_pixel";
  return call.text("coordinate_transformation_mode", usual) === "half_pixel";
}

/** Without a sampling_ratio, a bin has a sample for each pixel that it spans. `edge` is 0 for x, and 1 for y. */
function samplesOfEachBox(call: Call, edge: number, bins: number): number[] {
  const [{ fround }, corners, scale] = [Math, call.numbers(1)!, call.number("spatial_scale", 1)];
  const shift = isShifted(call) ? 0.5 : 0;
  const place = (at: number) => fround(fround(corners[at] * scale) - shift);
  return Array.from({ length: corners.length / 4 }, (_, box) => {
    const length = Math.max(fround(place(4 * box + edge + 2) - place(4 * box + edge)), shift ? 0 : 1);
    return Math.ceil(fround(length / bins)) || 0;
  });
}

function tapsAlong(call: Call, edge: number, bins: number, size: number): Taps {
  const { g, tracing } = call;
  const corners = call.value(1).mul(call.number("spatial_scale", 1));
  const [start, end] = [edge, edge + 2].map((at) => {
    const side = corners.slice(1, at, at + 1).unsqueeze(2);
    return isShifted(call) ? side.sub(0.5) : side;
  });
  const binSize = (isShifted(call) ? end.sub(start) : end.sub(start).maximum(1)).div(bins);
  const ratio = call.number("sampling_ratio", 0);
  const counts = ratio > 0 ? [ratio] : samplesOfEachBox(call, edge, bins);
  const own = tracing.value(Known.of(counts, "f32", [counts.length, 1, 1]));
  const [samples, count] = [g.arange(counts.reduce((a, b) => Math.max(a, b), 1)), own.maximum(1)];
  const binStart = start.add(g.arange(bins).unsqueeze(1).mul(binSize));
  const place = binStart.add(samples.add(0.5).mul(binSize).div(count));
  // A sample within a pixel of the map reads its edge, and one further out is 0.
  const isNear = place.ge(-1).mul(place.le(size));
  const inside = place.clamp(0, size - 1);
  const low = inside.floor();
  const share = inside.sub(low);
  return {
    pixels: g.concat([low, low.add(1).minimum(size - 1)], 2).cast("i32"),
    weights: g.concat([share.neg().add(1).mul(isNear), share.mul(isNear)], 2),
    isUsed: g.concat([samples.lt(own), samples.lt(own)], 2),
    count,
  };
}

function roiAlign(call: Call): Operand {
  const [{ g, shape }, corners, images] = [call, call.inputs[1]!, call.inputs[2]!];
  const [[, channels, height, width], [boxes]] = [shape, corners.shape];
  const fits = shape.length === 4 && sameShape(corners.shape, [boxes, 4]) && sameShape(images.shape, [boxes]);
  expectShape(fits, `rois ${show(corners.shape)} and indices ${show(images.shape)} do not suit ${show(shape)}`);
  const bins = [call.number("output_height", 1), call.number("output_width", 1)];
  expectShape(bins[0] > 0 && bins[1] > 0, `the output's size ${show(bins)} must be positive`);
  if (boxes === 0) return Known.of([], "f32", [0, channels, ...bins]);

  const [rows, columns] = [tapsAlong(call, 1, bins[0], height), tapsAlong(call, 0, bins[1], width)];
  // Both become [boxes, bins down, bins across, taps down, taps across].
  const down = (x: Value) => x.unsqueeze(2).unsqueeze(4);
  const across = (x: Value) => x.unsqueeze(1).unsqueeze(3);
  const lines = call.value(2).reshape([boxes, 1, 1]).mul(height).add(rows.pixels);
  const pixels = down(lines).mul(width).add(across(columns.pixels));
  const isUsed = down(rows.isUsed).mul(across(columns.isUsed));
  const weights = down(rows.weights).mul(across(columns.weights)).mul(isUsed);
  const taps = call.value(0).permute([0, 2, 3, 1]).flatten(0, 2).take(pixels);
  if (call.text("mode", "avg") === "avg") {
    const shares = weights.div(down(rows.count).mul(across(columns.count)));
    return taps.mul(shares.unsqueeze(5)).sum([3, 4]).permute([0, 3, 1, 2]);
  }
  // The specification's maximum is over the weighted pixels, and not over the samples.
  const largest = g.where(isUsed.unsqueeze(5), taps.mul(weights.unsqueeze(5)), -Infinity).max([3, 4]);
  return g.where(largest.eq(-Infinity), 0, largest).permute([0, 3, 1, 2]);
}

export const ROI_ALIGN: Operator = {
  inputs: [3, 3],
  attributes: {
    coordinate_transformation_mode: ["half_pixel", "output_half_pixel"],
    mode: ["avg", "max"],
    output_height: "int",
    output_width: "int",
    sampling_ratio: "int",
    spatial_scale: "float",
  },
  knownFor: ({ attributes }) => ((attributes.get("sampling_ratio")?.value as number) > 0 ? [] : [1]),
  build: roiAlign,
};
