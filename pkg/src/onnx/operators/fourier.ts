// Fourier transforms, as products with the transform's matrix.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../tensor.js";
import { type Call, type Operator, axesOf, expectShape } from "../call.js";
import { Known } from "../known.js";

/** The matrix has the square of this many elements, twice over. */
const LONGEST_FRAME = 1 << 13;

/** Far below any rounding error. */
const NUDGE = 2 ** -60;

/**
 * PyTorch exports `angle` in a form that gives NaN for 0, and -π for a negative real number. Either ruins a voice that reads
 * phases. onnxruntime's rounding errors keep its bins off 0, and give a negative first bin a phase of π. A product's sums
 * can be exact, so a trace of the first bin is added to each real part, and taken from that bin's imaginary part.
 */
function nudged({ tracing }: Call, spectrum: Value): Value {
  const shares = Known.make(spectrum.shape.slice(2), "f32", (at) => (at === 1 ? -NUDGE : at % 2 ? 0 : NUDGE));
  return spectrum.add(spectrum.slice(2, 0, 1).slice(3, 0, 1).mul(tracing.value(shares)));
}

/** [length, bins, 2]: the real and imaginary parts of exp(-2πi × sample × bin / length). */
function transformMatrix({ g, tracing }: Call, length: number, bins: number): Value {
  const roots = Known.make([length, 2], "f32", (at) => {
    const angle = (-2 * Math.PI * (at >> 1)) / length;
    const part = at % 2 ? Math.sin(angle) : Math.cos(angle);
    // An exact 0 keeps the first and the middle bin of a real signal real.
    return Math.abs(part) < 1e-12 ? 0 : part;
  });
  const powers = g.arange(length).unsqueeze(1).mul(g.arange(bins)).remainder(length);
  return tracing.value(roots).take(powers);
}

/** The first `bins` of each frame's transform, from [..., length, 1 or 2] to [..., bins, 2]. */
function transform(call: Call, frames: Value, bins: number): Value {
  const [outer, length] = [frames.shape.slice(0, -2), frames.shape.at(-2)!];
  if (length > LONGEST_FRAME) throw new RlxError("limit", `a frame of ${length} is past the limit of ${LONGEST_FRAME}`);
  const matrix = transformMatrix(call, length, bins).reshape([length, 2 * bins]);
  const [ofReal, ofImaginary] = frames.split(1, -1).map((part) => {
    const product = part.squeeze(-1).matmul(matrix);
    return product.reshape([...outer, bins, 2]);
  });
  // Times i, a + bi becomes -b + ai.
  return ofImaginary ? ofReal.sub(conjugate(call, ofImaginary.flip(-1))) : ofReal;
}

function conjugate({ g }: Call, x: Value): Value {
  return x.shape.at(-1) === 1 ? x : x.mul(g.constant({ data: Float32Array.of(1, -1), shape: [2] }));
}

/** Cut, or filled up with zeros, to `length` numbers. */
const resized = (x: Value, length: number) =>
  x.pad(x.shape.map((size, axis) => [0, axis === x.shape.length - 2 ? length - size : 0]));

/** The whole spectrum of a real signal of `length` samples, from its first half. */
function mirrored(call: Call, given: Value, length: number): Value {
  const half = resized(given, (length >> 1) + 1);
  return call.g.concat([half, conjugate(call, half.slice(-2, 1, (length + 1) >> 1).flip(-2))], -2);
}

function dft(call: Call): Value {
  const { shape, tracing } = call;
  const [axis] = axesOf(call.integers(2, "axis") ?? [tracing.opset >= 20 ? -2 : 1], shape.length);
  const [isInverse, isOneSided] = [call.number("inverse", 0) === 1, call.number("onesided", 0) === 1];
  const parts = !isOneSided ? [1, 2] : isInverse ? [2] : [1];
  const fits = axis < shape.length - 1 && parts.includes(shape.at(-1)!);
  expectShape(fits, `${show(shape)} must have an axis of ${parts.join(" or ")} last, after axis ${axis}`);
  const length = call.integers(1)?.[0] ?? (isInverse && isOneSided ? 2 * (shape[axis] - 1) : shape[axis]);
  expectShape(length > 0, `dft_length must be at least 1, not ${length}`);
  const x = call.value(0).transpose(axis, -2);
  if (!isInverse)
    return transform(call, resized(x, length), isOneSided ? (length >> 1) + 1 : length).transpose(axis, -2);
  const spectrum = isOneSided ? mirrored(call, x, length) : resized(x, length);
  const signal = conjugate(call, transform(call, conjugate(call, spectrum), length)).div(length);
  return (isOneSided ? signal.slice(-1, 0, 1) : signal).transpose(axis, -2);
}

function stft(call: Call): Value {
  const [{ g, shape }, window] = [call, call.optional(2)];
  const [batch, samples, parts = 1] = shape;
  const isSignal = (shape.length === 2 || shape.length === 3) && (parts === 1 || parts === 2);
  expectShape(isSignal, `the signal ${show(shape)} must be [batch, samples, 1 or 2]`);
  const [step] = call.integers(1)!;
  const length = call.integers(3)?.[0] ?? window?.shape[0] ?? samples;
  expectShape(step > 0, `frame_step must be at least 1, not ${step}`);
  expectShape(length > 0 && length <= samples, `a frame of ${length} does not fit a signal of ${samples} samples`);
  expectShape(!window || sameShape(window.shape, [length]), `the window ${show(window?.shape)} must be [${length}]`);
  const isOneSided = call.number("onesided", 1) === 1;
  if (isOneSided && parts === 2) throw new RlxError("format", "a complex signal needs onesided 0");

  const count = Math.floor((samples - length) / step) + 1;
  const bins = isOneSided ? (length >> 1) + 1 : length;
  const places = g.arange(count).mul(step).unsqueeze(1).add(g.arange(length));
  const frames = call.value(0).reshape([batch, samples, parts]).take(places, 1);
  const spectrum = transform(call, window ? frames.mul(window.unsqueeze(1)) : frames, bins);
  return parts === 1 ? nudged(call, spectrum) : spectrum;
}

export const FOURIER: Record<string, Operator> = {
  DFT: { inputs: [1, 3], attributes: { axis: "int", inverse: [0, 1], onesided: [0, 1] }, known: [1, 2], build: dft },
  STFT: { inputs: [2, 4], attributes: { onesided: [0, 1] }, known: [1, 3], build: stft },
};
