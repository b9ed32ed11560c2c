// What a trainer is told, and its checks.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { optional, pair } from "../graph/attributes.js";
import type { Graph } from "../graph/graph.js";
import type { Value } from "../graph/value.js";
import type { TensorLike } from "../types.js";

export interface TrainOptions {
  loss: "crossEntropy" | "binaryCrossEntropy" | "mse" | ((output: Value, target: Value, g: Graph) => Value);
  /** torch.optim's formulas and defaults. */
  optimizer: "sgd" | "adam" | "adamw";
  lr: number;
  momentum?: number;
  nesterov?: boolean;
  betas?: [number, number];
  eps?: number;
  weightDecay?: number;
  /** The largest global gradient norm. */
  clipNorm?: number;
  /** Frozen weights get no gradient and cost none; a frozen batch norm keeps its running statistics. */
  trainable?: (name: string) => boolean;
}

export interface Dataset {
  x: TensorLike;
  y: TensorLike;
}

export interface Metrics {
  loss: number;
  /** From 0 to 1, for the two entropies. */
  accuracy?: number;
}

export interface Progress {
  epoch: number;
  step: number;
  steps: number;
  /** That step's own. */
  loss: number;
  samplesPerSec: number;
}

export interface FitOptions {
  epochs?: number;
  batchSize?: number;
  shuffle?: boolean;
  validation?: Dataset;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** @internal Checks the options, and gives the optimizer's in the order that `ModelHandle::trainer` reads them. */
export function optimizerSettings(options: TrainOptions): Float64Array {
  const {
    loss,
    optimizer,
    momentum = 0,
    nesterov = false,
    betas = [0.9, 0.999],
    eps = 1e-8,
  } = check.options(options, "loss optimizer lr momentum nesterov betas eps weightDecay clipNorm trainable");
  const { weightDecay = optimizer === "adamw" ? 0.01 : 0, clipNorm, trainable } = options;
  if (typeof loss !== "function")
    check.oneOf(loss, "loss, unless it is a function,", ["crossEntropy", "binaryCrossEntropy", "mse"]);
  if (trainable !== undefined) check.callback(trainable, "trainable");
  check.oneOf(optimizer, "optimizer", ["sgd", "adam", "adamw"]);
  check.amount(options.lr, "lr");
  check.expect(
    !check.flag(nesterov, "nesterov") || check.amount(momentum, "momentum") > 0,
    "momentum",
    "above 0 for nesterov",
    momentum,
  );
  if (optimizer !== "sgd" && momentum !== 0)
    throw new RlxError("argument", `${optimizer} has no momentum; it has betas`);
  const decays = pair(check.list(betas, "betas") as [number, number], "betas");
  check.expect(
    betas.every((beta) => beta >= 0 && beta < 1),
    "betas",
    "from 0 up to 1",
    betas,
  );
  check.expect(clipNorm === undefined || check.number(clipNorm, "clipNorm") > 0, "clipNorm", "above 0", clipNorm);
  return Float64Array.of(
    check.amount(momentum, "momentum"),
    Number(nesterov),
    ...decays,
    check.amount(eps, "eps"),
    check.amount(weightDecay, "weightDecay"),
    ...optional(clipNorm === Infinity ? undefined : clipNorm, "clipNorm"),
  );
}
