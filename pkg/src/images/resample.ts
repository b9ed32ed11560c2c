// Pillow's antialiased resize, which is what most models were trained and scored with. A canvas filters otherwise.

/** RGBA, row by row. Alpha is not read. */
export interface Pixels {
  data: Uint8ClampedArray | Uint8Array;
  width: number;
  height: number;
}

/** Along one axis, output pixel i covers the source from `start + i * step` to `start + (i + 1) * step`. */
export interface Span {
  start: number;
  step: number;
  count: number;
}

/** The middle `count` pixels of an axis that is resized. Libraries differ in how they `round` an odd margin. */
export function middleSpan(source: number, resized: number, count: number, round: (margin: number) => number): Span {
  const step = source / resized;
  return { start: round((resized - count) / 2) * step, step, count };
}

export const FILTERS = {
  bilinear: { radius: 1, at: (x: number) => 1 - x },
  bicubic: { radius: 2, at: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4)) },
};
export type Filter = (typeof FILTERS)[keyof typeof FILTERS];

/** Pillow's weights are fixed-point numbers, whose rounding now and then decides a level. */
const WEIGHT_STEPS = 2 ** 22;

/** How far from an output pixel's centre the source still counts. */
export function reach(filter: Filter, { step }: Span): number {
  return filter.radius * Math.max(step, 1);
}

function taps(filter: Filter, span: Span, size: number): { first: number; weights: Float64Array }[] {
  const radius = reach(filter, span);
  return Array.from({ length: span.count }, (_, i) => {
    const centre = span.start + (i + 0.5) * span.step;
    const first = Math.max(Math.floor(centre - radius + 0.5), 0);
    const end = Math.min(Math.floor(centre + radius + 0.5), size);
    const weights = new Float64Array(end - first).map((_, k) => {
      const distance = Math.abs(first + k + 0.5 - centre) / Math.max(span.step, 1);
      return distance < filter.radius ? filter.at(distance) : 0;
    });
    const total = weights.reduce((sum, weight) => sum + weight, 0);
    return { first, weights: weights.map((weight) => Math.round((weight / total) * WEIGHT_STEPS) / WEIGHT_STEPS) };
  });
}

/** Resizes each row, and gives the result transposed, so that a second call does the other axis. */
function resizeRows({ data, width, height }: Pixels, filter: Filter, span: Span): Pixels {
  const columns = taps(filter, span, width);
  const out = new Uint8ClampedArray(span.count * height * 4);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < span.count; x++) {
      const { first, weights } = columns[x];
      let red = 0;
      let green = 0;
      let blue = 0;
      for (let k = 0, from = (y * width + first) * 4; k < weights.length; k++, from += 4) {
        red += weights[k] * data[from];
        green += weights[k] * data[from + 1];
        blue += weights[k] * data[from + 2];
      }
      // Pillow rounds to bytes between the two passes too.
      const to = (x * height + y) * 4;
      out[to] = Math.floor(red + 0.5);
      out[to + 1] = Math.floor(green + 0.5);
      out[to + 2] = Math.floor(blue + 0.5);
    }
  }
  return { data: out, width: height, height: span.count };
}

function transposed({ data, width, height }: Pixels): Pixels {
  const out = new Uint8ClampedArray(data.length);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      for (let channel = 0; channel < 3; channel++)
        out[(x * height + y) * 4 + channel] = data[(y * width + x) * 4 + channel];
    }
  }
  return { data: out, width: height, height: width };
}

/** Pillow 13 resizes the columns first if they lose over twice as many pixels as the rows. That changes the rounding. */
export function isDownFirst(picture: { width: number; height: number }, [across, down]: Span[]): boolean {
  const lost = (size: number, { step }: Span) => size - Math.round(size / step);
  return lost(picture.height, down) > Math.max(2 * lost(picture.width, across), 0);
}

export function resample(pixels: Pixels, filter: Filter, [across, down]: Span[], downFirst: boolean): Pixels {
  if (downFirst) return transposed(resample(transposed(pixels), filter, [down, across], false));
  return resizeRows(resizeRows(pixels, filter, across), filter, down);
}

/** Python's `round`, which takes a half to the even side. */
export function roundToEven(x: number): number {
  return x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}
