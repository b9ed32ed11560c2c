import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { checkTensor } from "../tensor.js";
import type { TensorLike } from "../types.js";

export function toImage(tensor: TensorLike): { data: Uint8ClampedArray<ArrayBuffer>; width: number; height: number } {
  const { data: levels, shape } = checkTensor(tensor, "toImage: the tensor");
  const [channels, height, width, extra] = shape.length === 4 && shape[0] === 1 ? shape.slice(1) : shape;
  if (width === undefined || extra !== undefined || ![1, 3, 4].includes(channels)) {
    const needed = "[channels, height, width] with 1, 3 or 4 channels, or a batch of one such";
    throw new RlxError("shape", `toImage: the tensor is ${check.show(shape)}, but must be ${needed}`);
  }
  const area = height * width;
  const data = new Uint8ClampedArray(area * 4).fill(255);
  for (let channel = 0; channel < Math.max(channels, 3); channel++) {
    const plane = channels === 1 ? 0 : channel * area;
    for (let pixel = 0; pixel < area; pixel++) data[pixel * 4 + channel] = levels[plane + pixel] * 255;
  }
  return { data, width, height };
}
