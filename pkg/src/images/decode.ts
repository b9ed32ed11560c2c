// Decodes a picture, and resizes the part of it that is wanted.
import { type Filter, type Pixels, type Span, isDownFirst, reach, resample } from "./resample.js";

export interface Framing {
  filter: Filter;
  /** The part of a picture that is kept, and its new size: across, then down. */
  spans(picture: { width: number; height: number }): [Span, Span];
}

/** A picture is halved by the canvas until the filter has to shrink it by no more than this. */
const LARGEST_STEP = 8;
/** The side of the largest square canvas that iOS allows. */
const LARGEST_CANVAS = 4096;

function whiteCanvas(width: number, height: number): OffscreenCanvasRenderingContext2D {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("the browser gave no canvas to draw it on");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, width, height);
  return context;
}

/** Only the part that the filter reads is drawn, so a panorama costs no more than a square. */
function cropBitmap(bitmap: ImageBitmap, framing: Framing): Pixels {
  const spans = framing.spans(bitmap);
  let axes = spans.map((span, axis) => {
    const margin = reach(framing.filter, span);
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
      const pixels = context.getImageData(0, 0, across.size, down.size);
      return resample(pixels, framing.filter, [across.span, down.span], isDownFirst(bitmap, spans));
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

export async function crop(image: ImageBitmapSource, framing: Framing): Promise<Pixels> {
  if (typeof image !== "object" || !image) throw new TypeError(`it is ${image === null ? image : typeof image}`);
  if (isPixels(image)) {
    const spans = framing.spans(image);
    return resample(overWhite(image), framing.filter, spans, isDownFirst(image, spans));
  }
  if (typeof createImageBitmap === "undefined") throw new TypeError("here it must be RGBA { data, width, height }");
  if ("decode" in image) await image.decode();
  // This turns the picture as its EXIF data says. Models were trained on Pillow's pixels, which heed no colour profile.
  const bitmap = await createImageBitmap(image, { colorSpaceConversion: "none" });
  try {
    return cropBitmap(bitmap, framing);
  } finally {
    bitmap.close();
  }
}
