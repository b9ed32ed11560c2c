// MNIST and the synthetic batch, in the shape that a model takes.
import type { Dataset, Tensor, VisionInfo, VisionModel } from "rlx";
import { noise } from "../shared/numbers.js";

export const SIDE = 28;
export const PIXELS = SIDE * SIDE;
/** The training set's pixel mean and standard deviation, on a scale of 0 to 1. */
const [MEAN, DEVIATION] = [0.1307, 0.3081];
const LEVELS = Float32Array.from({ length: 256 }, (_, grey) => (grey / 255 - MEAN) / DEVIATION);

export interface Digits {
  pixels: Uint8Array;
  labels: Uint8Array;
}

/** For the 32×32 models, each digit is centred on black and repeated over the three channels. */
export function images(info: VisionInfo, pixels: Uint8Array, indices: number[]): Tensor {
  const [channels, side] = info.inputDims.length === 3 ? info.inputDims : [1, SIDE];
  const margin = (side - SIDE) / 2;
  const data = new Float32Array(indices.length * info.inputLen).fill(LEVELS[0]);
  indices.forEach((index, example) => {
    const start = example * info.inputLen;
    for (let y = 0; y < SIDE; y++) {
      const [from, to] = [index * PIXELS + y * SIDE, start + (y + margin) * side + margin];
      for (let x = 0; x < SIDE; x++) data[to + x] = LEVELS[pixels[from + x]];
    }
    for (let c = 1; c < channels; c++) data.copyWithin(start + c * side * side, start, start + side * side);
  });
  return { data, shape: [indices.length, ...info.inputDims] };
}

export function examples(info: VisionInfo, { pixels, labels }: Digits, indices: number[]): Dataset {
  const y = { data: Int32Array.from(indices, (index) => labels[index]), shape: [indices.length] };
  return { x: images(info, pixels, indices), y };
}

export const range = (start: number, length: number) => Array.from({ length }, (_, i) => start + i);

/** The batch depends on the step alone, so every backend, and a resumed run, sees the same data. */
export type Batches = (step: number) => Dataset;

export function digitBatches(info: VisionInfo, digits: Digits, size: number): Batches {
  const order = range(0, digits.labels.length).sort((a, b) => noise(a) - noise(b));
  return (step) =>
    examples(
      info,
      digits,
      range(step * size, size).map((i) => order[i % order.length]),
    );
}

export function syntheticBatches(vision: VisionModel, size: number): Batches {
  const { inputLen, inputDims } = vision.info;
  const x = { data: new Float32Array(size * inputLen), shape: [size, ...inputDims] };
  const y = { data: new Int32Array(size), shape: [size] };
  for (let i = 0; i < size; i++) {
    const example = vision.syntheticBatch(i);
    x.data.set(example.x, i * inputLen);
    y.data[i] = example.label;
  }
  return () => ({ x, y });
}
