// The short-time Fourier transform, as a product of the frames with the transform's matrix.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../tensor.js";
import { type Call, type Operator, expectShape } from "../call.js";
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
  if (length > LONGEST_FRAME) throw new RlxError("limit", `a frame of ${length} is past the limit of ${LONGEST_FRAME}`);
  const isOneSided = call.number("onesided", 1) === 1;
  if (isOneSided && parts === 2) throw new RlxError("format", "a complex signal needs onesided 0");

  const count = Math.floor((samples - length) / step) + 1;
  const bins = isOneSided ? (length >> 1) + 1 : length;
  const places = g.arange(count).mul(step).unsqueeze(1).add(g.arange(length));
  const matrix = transformMatrix(call, length, bins).reshape([length, 2 * bins]);
  const transform = (signal: Value) => {
    const frames = signal.reshape([batch, samples]).take(places, 1);
    return (window ? frames.mul(window) : frames).matmul(matrix).reshape([batch, count, bins, 2]);
  };
  if (parts === 1) return nudged(call, transform(call.value(0)));
  const [ofReal, ofImaginary] = call.value(0).split(1, 2).map(transform);
  // Times i, a + bi becomes -b + ai.
  return ofReal.add(ofImaginary.flip(3).mul(g.constant({ data: Float32Array.of(-1, 1), shape: [2] })));
}

export const STFT: Operator = { inputs: [2, 4], attributes: { onesided: [0, 1] }, known: [1, 3], build: stft };
