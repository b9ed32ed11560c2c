import * as check from "../check.js";
import { Resource } from "../resource.js";
import { writeSafetensors } from "../safetensors.js";
import type { Trainer } from "../training/trainer.js";
import type { Files, Named, Tensor, TensorLike } from "../types.js";
import type { Attached, Base } from "./base.js";
import type { Config } from "./config.js";
import type { AdapterTrainOptions } from "./types.js";

export const CONFIG_FILE = "adapter_config.json";
export const WEIGHTS_FILE = "adapter_model.safetensors";

/** What an adapter's files hold besides its store's weights. */
export interface Extras {
  config: Config;
  /** Of a layer that changes nothing here. */
  unused: Named<Tensor>;
}

/** Small weights that change what one model does, and leave its own weights as they are. */
export class Adapter extends Resource {
  /** The layers that it changes, by PEFT's names. */
  readonly targets: string[];
  readonly #base: Base;
  readonly #attached: Attached;
  readonly #extras: Extras;

  /** @internal */
  constructor(base: Base, attached: Attached, extras: Extras, targets: string[]) {
    super(attached.store);
    this.targets = targets;
    this.#base = base;
    this.#attached = attached;
    this.#extras = extras;
  }

  /**
   * Trains this adapter, whether or not it is in use. The base runs in evaluation mode. For a language model, the loss
   * is the mean cross-entropy of the batch's learnt tokens.
   */
  trainer(options: AdapterTrainOptions): Trainer {
    this.#attached.store.life.check();
    const { recompute } = check.record(options, "the options");
    if (recompute !== undefined) check.flag(recompute, "recompute");
    return this.#base.trainer(this.#attached, options);
  }

  /** By their names in PEFT's file. */
  async weights(): Promise<Named<Tensor>> {
    return this.#attached.store.weights.read();
  }

  /** Any subset. If one name or shape is wrong, nothing is set. */
  setWeights(weights: Named<TensorLike>): void {
    this.#attached.store.weights.stage(weights)();
  }

  /** adapter_config.json and adapter_model.safetensors, for `PeftModel.from_pretrained` and `loadAdapter`. */
  async exportFiles(): Promise<Files> {
    const { config, unused } = this.#extras;
    return {
      [CONFIG_FILE]: new TextEncoder().encode(`${JSON.stringify(config, null, 2)}\n`),
      [WEIGHTS_FILE]: writeSafetensors({ ...(await this.weights()), ...unused }, { format: "pt" }),
    };
  }
}
