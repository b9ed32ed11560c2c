// What a model tells its adapters about itself. Language, text and image models each give one of these.
import type { Lifetime } from "../core/lifetime.js";
import type { AdapterHandle, Described } from "../generated/relaxed.js";
import type { Store } from "../graph/store.js";
import type { Weight } from "../graph/weights.js";
import type { Trainer } from "../training/trainer.js";
import type { Backend } from "../types.js";
import type { Pair } from "./layout.js";
import type { AdapterTrainOptions } from "./types.js";

/** A linear layer or a convolution. */
export interface Layer {
  /** As its weight has it. */
  name: string;
  /** As PEFT has it, which differs where transformers 5 renamed a module. */
  module: string;
  shape: number[];
}

/** An adapter, as the core has it. */
export interface Attached {
  store: Store;
  handle: AdapterHandle;
  pairs: Pair[];
}

export interface Base {
  life: Lifetime;
  backend: Backend;
  seed: number;
  hubId?: string;
  /** PEFT's `task_type`. */
  task: string | null;
  layers: Layer[];
  /** Those that "all-linear" leaves out, and that a new adapter copies whole. */
  head: string[];
  /** The weights that an adapter may replace with copies. */
  weights: Weight[];
  /** A layer that the model's class has in transformers, and that changes nothing here. */
  unused?: string;
  trainer(adapter: Attached, options: AdapterTrainOptions): Trainer;
  /** Sets an adapter's copies to the model's own weights. */
  fillCopies?(adapter: Attached): void;
  /** Hears of each change of the adapter in use. */
  onSwitch?(adapter: Attached | undefined): void;
}

export function layersOf(weights: Described, moduleOf = (name: string) => name): Layer[] {
  return weights.map(([weight, shape]) => {
    const name = weight.replace(/\.weight$/, "");
    return { name, module: moduleOf(name), shape };
  });
}
