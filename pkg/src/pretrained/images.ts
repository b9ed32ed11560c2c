// Pictures to a model's input: decode, resize and crop as timm's evaluation transform does, and normalise.
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import type { Tensor } from "../types.js";
import { FILTERS, type Filter, type Pixels, type Span, reach, resample } from "./resample.js";

/** timm's `pretrained_cfg`. */
export interface ImageConfig {
  input_size?: number[];
  interpolation?: string;
  crop_pct?: number;
  crop_mode?: string;
  mean?: number[];
  std?: number[];
}

interface Recipe {
  width: number;
  height: number;
  crop: number;
  squash: boolean;
  filter: Filter;
  mean: number[];
  std: number[];
}

/** A picture is halved by the canvas until the filter has to shrink it by no more than this. */
const LARGEST_STEP = 8;
/** The side of the largest square canvas that iOS allows. */
const LARGEST_CANVAS = 4096;

function recipeOf(config: ImageConfig): Recipe {
  const { input_size: size = [3, 224, 224], interpolation = "bicubic", crop_mode: mode = "center" } = config;
  const { crop_pct: crop = 0.875, mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] } = config;
  const isTriple = (list: unknown) => Array.isArray(list) && list.length === 3 && list.every(Number.isFinite);
  if (![size, mean, std].every(isTriple) || size[0] !== 3 || !(crop > 0 && crop <= 1)) {
    throw new RlxError("unsupported", "preprocess: the model's config needs 3 channels, and a crop_pct of at most 1");
  }
  if ((interpolation !== "bicubic" && interpolation !== "bilinear") || (mode !== "center" && mode !== "squash")) {
    throw new RlxError("unsupported", `preprocess: ${interpolation} resizing with a ${mode} crop is not supported`);
  }
  const [, height, width] = size;
  return { height, width, crop, squash: mode === "squash", filter: FILTERS[interpolation], mean, std };
}

/** Python's `round`, which takes a half to the even side. */
function roundToEven(x: number): number {
  return x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}

/** The part of a picture that the model sees: across, then down. */
function spansOf({ width, height }: { width: number; height: number }, recipe: Recipe): [Span, Span] {
  let [wide, high] = [recipe.width, recipe.height].map((side) => Math.floor(side / recipe.crop));
  if (!recipe.squash) {
    if (width * high > height * wide) wide = Math.floor((high * width) / height);
    else high = Math.floor((wide * height) / width);
  }
  const span = (source: number, resized: number, count: number) => {
    const step = source / resized;
    return { start: roundToEven((resized - count) / 2) * step, step, count };
  };
  return [span(width, wide, recipe.width), span(height, high, recipe.height)];
}

function whiteCanvas(width: number, height: number): OffscreenCanvasRenderingContext2D {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("the browser gave no canvas to draw it on");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, width, height);
  return context;
}

/** Only the part that the filter reads is drawn, so a panorama costs no more than a square. */
function cropBitmap(bitmap: ImageBitmap, recipe: Recipe): Pixels {
  let axes = spansOf(bitmap, recipe).map((span, axis) => {
    const margin = reach(recipe.filter, span);
    const from = Math.max(Math.floor(span.start - margin), 0);
    const to = Math.min(Math.ceil(span.start + span.step * span.count + margin), axis ? bitmap.height : bitmap.width);
    return { from, size: to - from, span: { ...span, start: span.start - from } };
  });
  let source: CanvasImageSource = bitmap;
  for (;;) {
    // Bilinear halving averages every pixel in any browser; one large step would skip most of them in some.
    const next = axes.map(({ size, span }) => {
      const shrunk = Math.min(span.step > LARGEST_STEP ? Math.ceil(size / 2) : size, LARGEST_CANVAS);
      const ratio = shrunk / size;
      return { from: 0, size: shrunk, span: { ...span, start: span.start * ratio, step: span.step * ratio } };
    });
    const [[x, y], [across, down]] = [axes, next];
    const context = whiteCanvas(across.size, down.size);
    context.drawImage(source, x.from, y.from, x.size, y.size, 0, 0, across.size, down.size);
    if (next.every(({ span }) => span.step <= LARGEST_STEP)) {
      return resample(context.getImageData(0, 0, across.size, down.size), recipe.filter, across.span, down.span);
    }
    [source, axes] = [context.canvas, next];
  }
}

/** ImageData, or anything shaped like it, which is all that Node has. */
function isPixels(image: unknown): image is Pixels {
  const { data, width, height } = image as Pixels;
  const isBytes = data instanceof Uint8ClampedArray || data instanceof Uint8Array;
  return isBytes && [width, height].every((n) => Number.isInteger(n) && n > 0) && data.length === width * height * 4;
}

function overWhite({ data, width, height }: Pixels): Pixels {
  const flat = new Uint8ClampedArray(data);
  for (let alpha = 3; alpha < flat.length; alpha += 4) {
    if (data[alpha] === 255) continue;
    for (let i = alpha - 3; i < alpha; i++) flat[i] = 255 - ((255 - data[i]) * data[alpha]) / 255;
  }
  return { data: flat, width, height };
}

async function crop(image: ImageBitmapSource, recipe: Recipe): Promise<Pixels> {
  if (typeof image !== "object" || !image) throw new TypeError(`it is ${image === null ? image : typeof image}`);
  if (isPixels(image)) return resample(overWhite(image), recipe.filter, ...spansOf(image, recipe));
  if (typeof createImageBitmap === "undefined") throw new TypeError("here it must be RGBA { data, width, height }");
  if ("decode" in image) await image.decode();
  // By default this turns the picture as its EXIF data says.
  const bitmap = await createImageBitmap(image);
  try {
    return cropBitmap(bitmap, recipe);
  } finally {
    bitmap.close();
  }
}

export async function preprocess(images: ImageBitmapSource[], config: ImageConfig): Promise<Tensor> {
  if (!Array.isArray(images)) throw new RlxError("argument", "preprocess: expected an array of images");
  const recipe = recipeOf(config);
  const area = recipe.height * recipe.width;
  const data = new Float32Array(images.length * 3 * area);
  for (const [index, image] of images.entries()) {
    const pixels = await crop(image, recipe).catch((cause) => {
      const name = (image as File | null)?.name;
      const message = `preprocess: image ${index}${name ? ` (${name})` : ""} could not be read: ${messageOf(cause)}`;
      throw new RlxError(cause instanceof TypeError ? "argument" : "format", message, { cause });
    });
    for (let channel = 0; channel < 3; channel++) {
      const [offset, mean, std] = [(index * 3 + channel) * area, recipe.mean[channel], recipe.std[channel]];
      for (let i = 0; i < area; i++) data[offset + i] = (pixels.data[i * 4 + channel] / 255 - mean) / std;
    }
  }
  return { data, shape: [images.length, 3, recipe.height, recipe.width] };
}
