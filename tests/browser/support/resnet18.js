import { fetchBytes } from "./expected.js";
import { json } from "./tiny-bert.js";

export const RESNET18 = "/models/timm/resnet18.a1_in1k/";

/** ResNet-18's files, with some of its `pretrained_cfg` replaced. */
export async function resnet18With(settings) {
  const config = await (await fetch(`${RESNET18}config.json`)).json();
  Object.assign(config.pretrained_cfg, settings);
  return { "config.json": json(config), "model.safetensors": await fetchBytes(`${RESNET18}model.safetensors`) };
}
