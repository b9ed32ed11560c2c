// Resizes, crops and normalises pictures as timm's evaluation transform does.
import { RlxError } from "../errors.js";
import type { Recipe } from "../images/batch.js";
import type { Framing } from "../images/decode.js";
import { FILTERS, middleSpan, roundToEven } from "../images/resample.js";

/** timm's `pretrained_cfg`. */
export interface TimmConfig {
  input_size?: number[];
  interpolation?: string;
  crop_pct?: number;
  crop_mode?: string;
  mean?: number[];
  std?: number[];
}

/** The picture is resized to `crop` more than the size, or with `squash` stretched to that, and its middle is kept. */
function centreCrop([height, width]: number[], crop: number, squash: boolean): Framing["spans"] {
  return (picture) => {
    let wide = Math.floor(width / crop);
    let high = Math.floor(height / crop);
    if (!squash) {
      if (picture.width * high > picture.height * wide) wide = Math.floor((high * picture.width) / picture.height);
      else high = Math.floor((wide * picture.height) / picture.width);
    }
    return [middleSpan(picture.width, wide, width, roundToEven), middleSpan(picture.height, high, height, roundToEven)];
  };
}

export function timmRecipe(config: TimmConfig): Recipe {
  const { input_size: size = [3, 224, 224], interpolation = "bicubic", crop_mode: mode = "center" } = config;
  const { crop_pct: crop = 0.875, mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] } = config;
  const isTriple = (list: unknown) => Array.isArray(list) && list.length === 3 && list.every(Number.isFinite);
  if (![size, mean, std].every(isTriple) || size[0] !== 3 || !(crop > 0 && crop <= 1)) {
    throw new RlxError(
      "unsupported",
      "to prepare pictures, the model's config needs 3 channels, and a crop_pct of at most 1",
    );
  }
  if ((interpolation !== "bicubic" && interpolation !== "bilinear") || (mode !== "center" && mode !== "squash")) {
    throw new RlxError("unsupported", `the interpolation ${interpolation} with the crop_mode ${mode} is not supported`);
  }
  const [, height, width] = size;
  const spans = centreCrop([height, width], crop, mode === "squash");
  return { height, width, spans, filter: FILTERS[interpolation], mean, std };
}
