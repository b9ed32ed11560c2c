// A picture as a model's input.
import type { ImageOptions, OnnxPort, Tensor } from "rlx";
import { engine } from "../shared/engine.js";
import { product } from "../shared/numbers.js";
import { addressing, layoutOf } from "./layout.js";

/** What is taken from each channel, from 0 to 1, and what the rest is divided by. */
const SCALES = {
  unit: { mean: [0, 0, 0], std: [1, 1, 1] },
  imagenet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  signed: { mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5] },
  bytes: { mean: [0, 0, 0], std: [1 / 255, 1 / 255, 1 / 255] },
};
/** Each channel's share of a grey, as in Pillow. */
const GREY = [0.299, 0.587, 0.114];

export interface PictureSettings {
  fit: ImageOptions["fit"];
  scale: keyof typeof SCALES;
}

/** Every example of the batch is this picture. An input of integers gets 0 to 255. */
export async function pictureTensor(
  file: Blob,
  { name, dtype, shape: stated }: OnnxPort,
  shape: number[],
  { fit, scale }: PictureSettings,
): Promise<Tensor> {
  const layout = layoutOf(stated);
  const [channels, height, width] = [layout.channels, layout.rows, layout.columns].map((axis) => shape[axis]);
  if (channels !== 1 && channels !== 3)
    throw new Error(`a picture has 1 or 3 channels, but ${name} is set to ${channels}`);
  const levels = SCALES[dtype === "i32" ? "bytes" : scale];
  const { data: planes } = await (await engine()).fromImages([file], { size: [height, width], fit, ...levels });
  const plane = (channel: number, at: number) => planes[channel * height * width + at];
  const levelOf =
    channels === 3
      ? plane
      : (_: number, at: number) => GREY.reduce((sum, share, own) => sum + share * plane(own, at), 0);

  const one = new Float32Array(channels * height * width);
  const address = addressing(shape, layout);
  for (let channel = 0; channel < channels; channel++) {
    for (let at = 0; at < height * width; at++) {
      one[address(channel, Math.floor(at / width), at % width)] = levelOf(channel, at);
    }
  }
  const data = new Float32Array(product(shape)).map((_, at) => one[at % one.length]);
  return { data: dtype === "i32" ? Int32Array.from(data, Math.round) : data, shape };
}
