import * as check from "../check.js";
import { core } from "../core/load.js";
import { withRepository } from "../hub/repository.js";
import { streamWeights } from "../hub/weights.js";
import { checkShape } from "../tensor.js";
import { Model } from "../training/model.js";
import { Network } from "../training/network.js";
import type { LoadOptions, Source, Tensor } from "../types.js";
import { type ImageConfig, preprocess } from "./images.js";
import { withNetwork } from "./load.js";

/** A pretrained image classifier. It predicts, trains and saves as any other `Model` does. */
export class ImageModel extends Model {
  readonly #config: ImageConfig;

  /** @internal */
  constructor(network: Network, config: ImageConfig) {
    super(network);
    this.#config = config;
  }

  /**
   * Resizes, crops and normalises as the model's config says: [images, 3, height, width]. Pictures are turned as
   * their EXIF data says, and what is transparent becomes white.
   */
  preprocess(images: ImageBitmapSource[]): Promise<Tensor> {
    return preprocess(images, this.#config);
  }
}

/** @internal */
export function loadResNet(source: Source, options: LoadOptions & { classes?: number } = {}): Promise<ImageModel> {
  const { classes } = check.record(options, "the options");
  if (classes !== undefined) checkShape([check.whole(classes, "classes", 1)], "classes");
  const build = (json: string) => new Network(core.Blueprint.resnet(json, classes), options, { pretrained: true });
  return withRepository(source, options, (repository) =>
    withNetwork(repository, build, async (network, config: ImageConfig & { pretrained_cfg?: ImageConfig }) => {
      await streamWeights(repository, network);
      network.finishLoading();
      // Older timm files have these settings at the top level.
      return new ImageModel(network, config.pretrained_cfg ?? config);
    }),
  );
}
