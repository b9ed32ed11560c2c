// What a trainer is told, and what it reports.
import type { Graph } from "../graph/graph.js";
import type { Value } from "../graph/value.js";
import type { Variable } from "../graph/variable.js";
import type { Some, TensorLike } from "../types.js";

/** The types are those of a custom loss's arguments. */
export interface TrainOptions<Input = Some<Value>, Output = Value, Target = Value> {
  /** "binaryCrossEntropy" takes logits, as "crossEntropy" does. A function gives a scalar. */
  loss:
    | "crossEntropy"
    | "binaryCrossEntropy"
    | "mse"
    | "l1"
    | "huber"
    | ((output: Output, target: Target, g: Graph, inputs: Input) => Value);
  /** For "crossEntropy". */
  classWeights?: number[];
  labelSmoothing?: number;
  /** torch.optim's formulas and defaults. */
  optimizer: "sgd" | "adam" | "adamw" | "rmsprop";
  /** A function gets the number of updates made so far. */
  lr: number | ((step: number) => number);
  momentum?: number;
  nesterov?: boolean;
  betas?: [number, number];
  /** For "rmsprop". */
  alpha?: number;
  centered?: boolean;
  eps?: number;
  weightDecay?: number;
  /** The largest global gradient norm. */
  clipNorm?: number;
  /** One update for this many steps, on the mean of their gradients. */
  accumulate?: number;
  /** Frozen weights get no gradient and cost none; a frozen batch norm keeps its running statistics. */
  trainable?: (name: string) => boolean;
}

/** Examples along the first axis. For several inputs or targets, `X` or `Y` is `Named<TensorLike>`. */
export interface Dataset<X = TensorLike, Y = TensorLike> {
  x: X;
  y: Y;
}

/** Any Dataset, or one with no targets. In a generator's batch, a tensor may be a Variable. */
export interface Batch {
  x: Some<TensorLike | Variable>;
  y?: Some<TensorLike | Variable>;
}

/** Called once an epoch, counted from 1. Each item is one batch. */
export type Batches = (epoch: number) => Iterable<Batch> | AsyncIterable<Batch>;

export interface Metrics {
  loss: number;
  /** From 0 to 1, for the two entropies. */
  accuracy?: number;
}

export interface Progress {
  epoch: number;
  step: number;
  /** With a generator it is Infinity until the first epoch has ended, and an estimate after that. */
  steps: number;
  /** That step's own. */
  loss: number;
  samplesPerSec: number;
}

export interface FitOptions {
  epochs?: number;
  batchSize?: number;
  shuffle?: boolean;
  validation?: Batch | Batches;
  /** The last share of a Dataset, set aside before shuffling. */
  validationSplit?: number;
  /** Stops after this many epochs with no better validation loss, and restores the best weights. */
  patience?: number;
  signal?: AbortSignal;
  /** For display. Training does not wait for it, so the weights may be some steps further on. */
  onProgress?: (progress: Progress) => void;
  /** Awaited, with the weights as that epoch left them. */
  onEpoch?: (result: Metrics & { epoch: number; validation?: Metrics }) => unknown;
}
