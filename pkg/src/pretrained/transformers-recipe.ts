// Resizes, crops and normalises pictures as transformers' image processors do with Pillow.
import { RlxError } from "../errors.js";
import type { Recipe } from "../images/batch.js";
import { FILTERS, middleSpan } from "../images/resample.js";

type Size = number | number[] | { height?: number; width?: number; shortest_edge?: number };

/** preprocessor_config.json. */
export interface ProcessorConfig {
  image_processor_type?: string;
  feature_extractor_type?: string;
  do_resize?: boolean;
  size?: Size;
  /** Whether a bare number is both sides, and not the shorter one. */
  default_to_square?: boolean;
  resample?: number;
  crop_pct?: number;
  do_center_crop?: boolean;
  crop_size?: Size;
  do_rescale?: boolean;
  rescale_factor?: number;
  do_normalize?: boolean;
  image_mean?: number | number[];
  image_std?: number | number[];
  do_pad?: boolean;
}

const CLIP: ProcessorConfig = {
  size: 224,
  resample: 3,
  do_center_crop: true,
  crop_size: 224,
  image_mean: [0.48145466, 0.4578275, 0.40821073],
  image_std: [0.26862954, 0.26130258, 0.27577711],
};

/** Each class's defaults. */
const PROCESSORS = new Map<string, ProcessorConfig>([
  ["ViT", { size: 224, default_to_square: true, resample: 2 }],
  ["DeiT", { size: 256, default_to_square: true, resample: 3, do_center_crop: true, crop_size: 224 }],
  ["ConvNext", { size: 384, resample: 3, crop_pct: 0.875 }],
  ["Bit", CLIP],
  ["CLIP", CLIP],
]);
const USUAL_PROCESSORS: Record<string, string> = { vit: "ViT", dinov2: "Bit", resnet: "ConvNext" };
/** ConvNext's processor crops only below this size, and stretches from there on. */
const LARGEST_CROPPED = 383;

const refusal = (setting: string, value: unknown) =>
  new RlxError("unsupported", `the image processor's ${setting} of ${JSON.stringify(value)} is not supported`);

/** The height and the width, or the shorter side alone. */
function sidesOf(setting: string, size: Size | undefined, isSquare = false): number[] {
  let sides: unknown[] = [];
  if (typeof size === "number") sides = isSquare ? [size, size] : [size];
  else if (Array.isArray(size)) sides = size.length === 2 ? size : [];
  else if (size) {
    const keys = Object.entries(size).flatMap(([key, side]) => (side === null ? [] : key));
    if (keys.sort().join() === "height,width") sides = [size.height, size.width];
    if (keys.join() === "shortest_edge") sides = [size.shortest_edge];
  }
  const isSide = (side: unknown) => Number.isInteger(side) && (side as number) > 0 && (side as number) <= 8192;
  if (sides.length === 0 || !sides.every(isSide)) throw refusal(setting, size);
  return sides as number[];
}

function geometryOf(kind: string, config: ProcessorConfig): Pick<Recipe, "height" | "width" | "spans"> {
  if (config.do_resize === false) throw refusal("do_resize", false);
  let size = sidesOf("size", config.size, config.default_to_square);
  let crop = config.do_center_crop ? sidesOf("crop_size", config.crop_size, true) : undefined;
  if (kind === "ConvNext") {
    const [side, other] = size;
    if (other || crop) throw refusal(other ? "size" : "do_center_crop", other ? config.size : true);
    if (!(config.crop_pct! >= 0.01)) throw refusal("crop_pct", config.crop_pct);
    crop = [side, side];
    size = side <= LARGEST_CROPPED ? [Math.floor(side / config.crop_pct!)] : crop;
  }
  const [height, width] = crop ?? size;
  // One would give pictures of many shapes, and the other would need padding.
  if (!width) throw refusal("size, with no crop,", config.size);
  if (!(height <= size[0] && width <= size.at(-1)!)) throw refusal("crop, being larger than its size,", crop);

  const spans: Recipe["spans"] = (picture) => {
    const scaled = (side: number) => Math.floor((size[0] * side) / Math.min(picture.width, picture.height));
    const [high, wide] = size.length === 2 ? size : [scaled(picture.height), scaled(picture.width)];
    return [middleSpan(picture.width, wide, width, Math.floor), middleSpan(picture.height, high, height, Math.floor)];
  };
  return { height, width, spans };
}

export function transformersRecipe(stated: ProcessorConfig, modelType: string): Recipe {
  const className = String(stated.image_processor_type ?? stated.feature_extractor_type ?? USUAL_PROCESSORS[modelType]);
  const kind = className.replace(/(ImageProcessor(Fast|Pil)?|FeatureExtractor)$/, "");
  if (!PROCESSORS.has(kind)) throw new RlxError("unsupported", `the image processor ${className} is not supported`);
  const given = Object.entries(stated).filter(([, value]) => value !== null);
  const config: ProcessorConfig = { ...PROCESSORS.get(kind), ...Object.fromEntries(given) };
  const { resample, do_rescale = true, rescale_factor = 1 / 255, do_normalize = true } = config;
  if (config.do_pad) throw refusal("do_pad", true);
  if (resample !== 2 && resample !== 3) throw refusal("resample", resample);

  // A recipe's levels go from 0 to 1, and these from 0 to `white`.
  const white = 255 * (do_rescale ? rescale_factor : 1);
  if (!(white > 0)) throw refusal("rescale_factor", rescale_factor);
  const channels = (setting: "image_mean" | "image_std", unchanged: number) => {
    const value = do_normalize ? (config[setting] ?? 0.5) : unchanged;
    const list = Array.isArray(value) ? value : [value, value, value];
    if (list.length !== 3 || !list.every(Number.isFinite) || (setting === "image_std" && list.includes(0)))
      throw refusal(setting, value);
    return list.map((level) => level / white);
  };
  const filter = FILTERS[resample === 2 ? "bilinear" : "bicubic"];
  return { ...geometryOf(kind, config), filter, mean: channels("image_mean", 0), std: channels("image_std", 1) };
}
