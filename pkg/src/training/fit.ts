// The training loop. It waits for the device only where an option needs an epoch's result before the next begins.
import * as check from "../check.js";
import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { Examples } from "./examples.js";
import type { Batch, Batches, FitOptions } from "./options.js";
import { type History, type Position, Reporter } from "./reporter.js";
import { batchesOf, generated, permutation, preparations } from "./sources.js";
import type { Stepper } from "./stepper.js";
import { EarlyStopping, Validator } from "./validation.js";

const OPTIONS = "epochs batchSize shuffle validation validationSplit patience signal onProgress onEpoch";

/** The device adds up its totals in f32, so they are moved to the host before rounding shows. */
const STEPS_IN_TOTALS = 256;

interface Source {
  batches(epoch: number): Iterable<Examples> | AsyncIterable<Examples>;
  /** Infinity if it is not known. */
  stepsPerEpoch: number;
  /** The examples that `validationSplit` set aside. */
  heldOut?: Examples;
}

function checkOptions(options: FitOptions): void {
  const {
    epochs = 1,
    validation,
    validationSplit,
    patience,
    signal,
    onProgress,
    onEpoch,
  } = check.options(options, "fit", OPTIONS);
  check.whole(epochs, "epochs");
  check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
  if (onProgress !== undefined) check.callback(onProgress, "onProgress");
  if (onEpoch !== undefined) check.callback(onEpoch, "onEpoch");
  if (validation !== undefined && validationSplit !== undefined) {
    throw new RlxError("argument", "give validation or validationSplit, not both");
  }
  if (patience === undefined) return;
  check.whole(patience, "patience");
  if (validation === undefined && !validationSplit) {
    throw new RlxError("argument", "patience watches the validation loss, so it needs validation or validationSplit");
  }
}

function sourceOfGenerator(stepper: Stepper, batches: Batches, options: FitOptions): Source {
  for (const name of ["batchSize", "shuffle", "validationSplit"] as const) {
    if (options[name] === undefined) continue;
    throw new RlxError("argument", `${name} is for a Dataset: a function makes its own batches`);
  }
  return { batches: (epoch) => generated(stepper.network, batches, epoch, "the data"), stepsPerEpoch: Infinity };
}

function sourceOfDataset(stepper: Stepper, data: Batch, options: FitOptions): Source {
  const { batchSize = 32, shuffle = true, validationSplit = 0 } = options;
  check.flag(shuffle, "shuffle");
  const all = Examples.ofDataset(stepper.network, data, "the data");
  // The small term keeps a product such as 10 × (1 − 0.9) from rounding down past its whole number.
  const count = Math.floor(all.count * (1 - check.amount(validationSplit, "validationSplit")) + 1e-7);
  const leavesBoth = count > 0 && (validationSplit === 0 || count < all.count);
  check.expect(
    leavesBoth,
    "validationSplit",
    `a share that leaves some of the ${all.count} examples on each side`,
    validationSplit,
  );
  const examples = all.slice(0, count);
  const size = Math.min(check.whole(batchSize, "batchSize", 1), count);
  examples.rehearse(size, (batch) => stepper.bind(batch, true), "the data");
  return {
    batches: () => batchesOf(examples, size, shuffle ? permutation(count, stepper.seed, stepper.steps) : undefined),
    stepsPerEpoch: Math.ceil(count / size),
    heldOut: count < all.count ? all.slice(count, all.count) : undefined,
  };
}

function validatorOf(stepper: Stepper, { validation }: FitOptions, heldOut?: Examples): Validator | undefined {
  if (validation === undefined) return heldOut && new Validator(stepper, heldOut);
  if (typeof validation === "function") return new Validator(stepper, validation);
  return new Validator(stepper, Examples.ofDataset(stepper.network, validation, "validation"));
}

/**
 * No loss follows the last update, so only the weights can show that it went wrong. Gives the function that checks
 * them against how they are now, since a weight may hold an infinity on purpose.
 */
function watchWeights(stepper: Stepper): () => Promise<void> {
  const atStart = stepper.readHealth();
  // If training fails first, nobody waits for this.
  atStart.catch(() => {});
  return async () => {
    // A callback may have disposed of the trainer after the last step.
    if (stepper.life.disposed) return;
    const [before, after] = await Promise.all([atStart, stepper.readHealth()]);
    const spoilt = stepper.changing.find((_, at) => after[at] < before[at]);
    if (!spoilt) return;
    const advice = "try a lower lr, and look for a gradient that is not finite, as that of sqrt is at 0";
    throw new RlxError("diverged", `training has left NaN or infinity in "${spoilt.name}": ${advice}`);
  };
}

async function train(
  stepper: Stepper,
  source: Source,
  validator: Validator | undefined,
  options: FitOptions,
): Promise<History> {
  const { epochs = 1, patience, signal, onEpoch } = options;
  const reporter = new Reporter(stepper, options);
  const pacer = new Pacer();
  const checkWeights = watchWeights(stepper);
  const stopping = patience === undefined ? undefined : new EarlyStopping(stepper, patience);
  const at: Position = { epoch: 1, step: 0, steps: epochs * source.stepsPerEpoch, samples: 0 };

  for (; at.epoch <= epochs; at.epoch++) {
    const stepsBefore = at.step;
    stepper.clearTotals();
    for await (const batch of source.batches(at.epoch)) {
      signal?.throwIfAborted();
      const verdict = stepper.step(batch, true, (step) => step.launch());
      if (verdict) await verdict;
      at.step += 1;
      at.steps = Math.max(at.steps, at.step);
      at.samples += batch.count;
      if ((at.step - stepsBefore) % STEPS_IN_TOTALS === 0) reporter.take(at, "part");
      else if (reporter.isIdle && (pacer.due || at.step === 1)) reporter.take(at, "progress");
      await stepper.room();
      await pacer.pause();
      await reporter.reportReady();
    }
    at.steps = at.step + (epochs - at.epoch) * (at.step - stepsBefore);
    reporter.take(at, "epoch", validator?.measure(at.epoch, signal));
    if (!onEpoch && !stopping && validator?.isImmediate !== false) continue;

    await reporter.reportAll();
    const result = reporter.history[at.epoch - 1];
    const isDone = await stopping?.isDone(result.validation!.loss);
    await onEpoch?.({ ...structuredClone(result), epoch: at.epoch });
    signal?.throwIfAborted();
    if (isDone) break;
  }
  await reporter.reportAll();
  stopping?.restore();
  await checkWeights();
  return reporter.history;
}

export async function fit(stepper: Stepper, data: Batch | Batches, options: FitOptions): Promise<History> {
  stepper.life.check();
  checkOptions(options);
  options.signal?.throwIfAborted();
  const source =
    typeof data === "function" ? sourceOfGenerator(stepper, data, options) : sourceOfDataset(stepper, data, options);
  const validator = validatorOf(stepper, options, source.heldOut);
  if (options.epochs === 0) return [];
  for (const given of [data, options.validation]) {
    const prepare = preparations.get(given!);
    if (prepare) await prepare(options.signal);
  }
  try {
    await validator?.rehearse();
    return await train(stepper, source, validator, options);
  } finally {
    await validator?.close();
  }
}
