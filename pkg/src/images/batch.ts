// Pictures to a model's input.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import { checkShape } from "../tensor.js";
import type { ImageOptions, Tensor } from "../types.js";
import { type Framing, crop } from "./decode.js";
import { FILTERS, type Span, roundToEven } from "./resample.js";

export interface Recipe extends Framing {
  height: number;
  width: number;
  mean: number[];
  std: number[];
}

/**
 * [images, 3, height, width]. A picture that is framed smaller goes in the middle, on black. Errors number
 * the pictures from `first`.
 */
export async function batchOf(
  images: ImageBitmapSource[],
  recipe: Recipe,
  operation: string,
  first = 0,
): Promise<Tensor> {
  if (!Array.isArray(images)) throw new RlxError("argument", `${operation}: expected an array of images`);
  const { height, width, mean, std } = recipe;
  const area = height * width;
  const data = new Float32Array(images.length * 3 * area);
  for (const [index, image] of images.entries()) {
    const pixels = await crop(image, recipe).catch((cause) => {
      const name = (image as File | null)?.name;
      const message = `${operation}: image ${first + index}${name ? ` (${name})` : ""} could not be read: ${messageOf(cause)}`;
      throw new RlxError(cause instanceof TypeError ? "argument" : "format", message, { cause });
    });
    const corner = roundToEven((height - pixels.height) / 2) * width + roundToEven((width - pixels.width) / 2);
    for (let channel = 0; channel < 3; channel++) {
      const plane = data.subarray((index * 3 + channel) * area).subarray(0, area);
      plane.fill((0 - mean[channel]) / std[channel]);
      for (let y = 0; y < pixels.height; y++) {
        for (let x = 0; x < pixels.width; x++) {
          const level = pixels.data[(y * pixels.width + x) * 4 + channel] / 255;
          plane[corner + y * width + x] = (level - mean[channel]) / std[channel];
        }
      }
    }
  }
  return { data, shape: [images.length, 3, height, width] };
}

const whole = (source: number, count: number): Span => ({ start: 0, step: source / count, count });
const middle = (source: number, count: number, step: number): Span => ({
  start: (source - count * step) / 2,
  step,
  count,
});

/** As Pillow's `ImageOps.fit`, `ImageOps.pad` and `resize`. */
function spansOf(fit: string, [height, width]: number[]): Framing["spans"] {
  return (picture) => {
    const steps = [picture.width / width, picture.height / height];
    if (fit === "fill") return [whole(picture.width, width), whole(picture.height, height)];
    if (fit === "cover") {
      const step = Math.min(...steps);
      return [middle(picture.width, width, step), middle(picture.height, height, step)];
    }
    const contained = (side: number) => whole(side, Math.max(roundToEven(side / Math.max(...steps)), 1));
    return [contained(picture.width), contained(picture.height)];
  };
}

export async function fromImages(images: ImageBitmapSource[], options: ImageOptions): Promise<Tensor> {
  const { size, fit = "cover", mean = [0, 0, 0], std = [1, 1, 1] } = check.only(options, "size fit mean std");
  const isSize = Array.isArray(size) && size.length === 2 && size.every((side) => Number.isInteger(side) && side > 0);
  check.expect(isSize, "size", "[height, width], in whole pixels", size);
  check.oneOf(fit, "fit", ["cover", "contain", "fill"]);
  const isTriple = (list: number[]) => Array.isArray(list) && list.length === 3 && [...list].every(Number.isFinite);
  check.expect(isTriple(mean), "mean", "three numbers", mean);
  check.expect(isTriple(std) && !std.includes(0), "std", "three numbers that are not 0", std);
  checkShape([Array.isArray(images) ? images.length : 1, 3, ...size], "fromImages: the result");
  const [height, width] = size;
  const recipe = { height, width, mean, std, filter: FILTERS.bilinear, spans: spansOf(fit, size) };
  return batchOf(images, recipe, "fromImages");
}
