// The plain data that crosses an adapter's interface.
import type { TrainOptions } from "../training/options.js";
import type { LoadOptions } from "../types.js";

/** The defaults are PEFT's. */
export interface AdapterOptions {
  /** Default 8. */
  rank?: number;
  /** What is added to a layer is scaled by `alpha / rank`. Default 8. */
  alpha?: number;
  /** Of each adapted layer's input, in training. Default 0. */
  dropout?: number;
  /** The layers' names, or the ends of those, such as "q_proj". By default, the attention's query and value. */
  targets?: readonly string[] | "all-linear";
  /** Of the first weights and the dropout. By default, the model's. */
  seed?: number;
}

export type AdapterLoadOptions = Omit<LoadOptions, "backend" | "precision" | "policy">;

/** A language model's adapter has its own loss. Any other's is "crossEntropy" by default, if the model has a head. */
export interface AdapterTrainOptions extends Omit<TrainOptions, "loss">, Partial<Pick<TrainOptions, "loss">> {
  /** Whether each block is computed again in the backward pass, to save memory. By default, those past a budget are. */
  recompute?: boolean;
}
