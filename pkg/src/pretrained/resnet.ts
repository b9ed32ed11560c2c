import * as check from "../check.js";
import { core } from "../core/load.js";
import { withRepository } from "../hub/repository.js";
import { watchArguments } from "../ignored.js";
import { LOAD_OPTIONS } from "../model/make.js";
import { Model } from "../model/model.js";
import type { Network } from "../model/network.js";
import { Signature } from "../model/signature.js";
import { checkShape } from "../tensor.js";
import type { LoadOptions, Source, Tensor } from "../types.js";
import { type ImageConfig, preprocess } from "./images.js";
import { type Loading, withNetwork } from "./load.js";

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

watchArguments<ImageModel, Model>(ImageModel.prototype, {});

/** @internal */
export function loadResNet(source: Source, options: LoadOptions & { classes?: number } = {}): Promise<ImageModel> {
  const { classes } = check.fields(options, "loadResNet", `${LOAD_OPTIONS} classes`);
  if (classes !== undefined) checkShape([check.whole(classes, "classes", 1)], "classes");
  const architecture = (config: string) => core.ArchitectureHandle.resnet(config, classes);
  const finish = async ({ network, config, loadWeights }: Loading<ImageConfig & { pretrained_cfg?: ImageConfig }>) => {
    await loadWeights();
    // Older timm files have these settings at the top level.
    return new ImageModel(network, config.pretrained_cfg ?? config);
  };
  return withRepository(source, options, (repository) =>
    withNetwork(repository, { architecture, signature: Signature.bare(undefined) }, options, finish),
  );
}
