// Checks a trainer's options, and fills in the optimizer's defaults.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { TrainerSettings } from "../generated/relaxed.js";
import type { TrainOptions } from "./options.js";

const COMMON = "loss classWeights labelSmoothing optimizer lr weightDecay clipNorm accumulate trainable";
const OWN = { sgd: "momentum nesterov", adam: "betas eps", adamw: "betas eps", rmsprop: "momentum alpha centered eps" };
const OPTIONS = `${COMMON} momentum nesterov betas alpha centered eps`;

export function checkRate(lr: TrainOptions["lr"]): TrainOptions["lr"] {
  return typeof lr === "function" ? lr : check.amount(lr, "lr");
}

/** Refuses a setting of one optimizer that was given to another. */
function checkOwners({ optimizer, momentum, nesterov, betas, centered }: TrainOptions): void {
  const isRmsProp = optimizer === "rmsprop";
  if (optimizer.startsWith("adam") && momentum !== undefined && momentum !== 0) {
    throw new RlxError("argument", `${optimizer} has no momentum; it has betas`);
  }
  const foreign = isRmsProp ? { nesterov, betas } : { centered };
  for (const [name, value] of Object.entries(foreign)) {
    if (value !== undefined && value !== false) throw new RlxError("argument", `${optimizer} has no ${name}`);
  }
}

export function settingsOf(options: TrainOptions): TrainerSettings {
  const { optimizer, lr, trainable, clipNorm, accumulate = 1 } = check.spelling(options, OPTIONS);
  const { momentum = 0, nesterov = false, betas = [0.9, 0.999], centered = false } = options;
  // Beside another optimizer, a field of this name is the caller's own.
  const { alpha = 0.99 } = optimizer === "rmsprop" ? options : {};
  const { eps = 1e-8, weightDecay = optimizer === "adamw" ? 0.01 : 0 } = options;
  check.oneOf(optimizer, "optimizer", ["sgd", "adam", "adamw", "rmsprop"]);
  checkRate(lr);
  checkOwners(options);
  check.fields(options, `a trainer with ${optimizer}`, `${COMMON} ${OWN[optimizer]}`);
  if (trainable !== undefined) check.callback(trainable, "trainable");
  check.amount(momentum, "momentum");
  check.expect(!check.flag(nesterov, "nesterov") || momentum > 0, "momentum", "above 0 for nesterov", momentum);
  const areDecays = check.list(betas, "betas").every((beta) => beta >= 0 && beta < 1);
  check.expect(areDecays, "betas", "from 0 up to 1", betas);
  check.expect(check.amount(alpha, "alpha") <= 1, "alpha", "from 0 to 1", alpha);
  check.expect(clipNorm === undefined || check.number(clipNorm, "clipNorm") > 0, "clipNorm", "above 0", clipNorm);
  return {
    optimizer,
    momentum,
    nesterov,
    betas,
    alpha,
    centered,
    eps: check.amount(eps, "eps"),
    weightDecay: check.amount(weightDecay, "weightDecay"),
    clipNorm: clipNorm === Infinity ? undefined : clipNorm,
    accumulate: check.whole(accumulate, "accumulate", 1),
  };
}
