import { withRepository } from "../hub/repository.js";
import { streamWeights } from "../hub/weights.js";
import { Model } from "../model.js";
import { Network } from "../network.js";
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
  const build = (json: string) => Network.resnet(json, options);
  return withRepository(source, options, (repository) =>
    withNetwork(repository, build, async (network, config: ImageConfig & { pretrained_cfg?: ImageConfig }) => {
      await streamWeights(repository, network);
      network.finishLoading();
      // Older timm files have these settings at the top level.
      return new ImageModel(network, config.pretrained_cfg ?? config);
    }),
  );
}
