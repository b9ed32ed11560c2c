// The training loop. It never waits for a loss: readings are asked for about once a frame, and used when they come.
import * as check from "../check.js";
import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { type Given, rowsOf, sizeOf } from "../tensor.js";
import type { Dataset, FitOptions, Metrics } from "./options.js";
import type { Examples, Stepper } from "./stepper.js";

type History = (Metrics & { validation?: Metrics })[];

interface Reading {
  epoch: number;
  step: number;
  samples: number;
  endsEpoch: boolean;
  /** The step's loss, the epoch's sums of losses and of hits, and the validation. */
  values: Promise<[number, number, number, Metrics | undefined]>;
  settled: boolean;
}

/** Fisher and Yates's shuffle, from a Weyl sequence through MurmurHash3's finaliser. */
function permutation(count: number, seed: number, step: number): Uint32Array {
  const mix = (x: number) => {
    x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
    x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
    return (x ^ (x >>> 16)) >>> 0;
  };
  const [order, start] = [new Uint32Array(count), mix(mix(seed) + step)];
  for (let at = 0; at < count; at++) {
    const other = Math.floor((mix(start + Math.imul(at + 1, 0x9e3779b9)) / 2 ** 32) * (at + 1));
    order[at] = order[other];
    order[other] = at;
  }
  return order;
}

/** Gives a function that gathers rows into one array, which each call reuses. */
function gatherer(source: Given, most: number): (rows: Uint32Array) => Given {
  const rest = source.shape.slice(1);
  const width = sizeOf(rest);
  const data = new (source.data.constructor as new (length: number) => Given["data"])(most * width);
  return (rows) => {
    rows.forEach((row, at) => {
      if (width === 1) data[at] = source.data[row];
      else data.set(source.data.subarray(row * width, (row + 1) * width), at * width);
    });
    return { data: data.subarray(0, rows.length * width), shape: [rows.length, ...rest] };
  };
}

/** A step would refuse a bad label too, but only once the steps before it had changed the weights. */
function checkLabels({ y }: Examples, classes: number, name: string): void {
  const bad = y.data.findIndex((label) => !(Number.isInteger(label) && label >= 0 && label < classes));
  check.expect(bad < 0, `label ${bad} of ${name}`, `a whole number from 0 to ${classes - 1}`, y.data[bad]);
}

export async function fit(stepper: Stepper, data: Dataset, options: FitOptions): Promise<History> {
  const {
    epochs = 1,
    batchSize = 32,
    shuffle = true,
    signal,
    onProgress,
  } = check.options(options, "epochs batchSize shuffle validation signal onProgress");
  const examples = stepper.checkExamples(data);
  const validation =
    options.validation === undefined ? undefined : stepper.checkExamples(options.validation, "validation");
  const { x, y, count } = examples;
  const size = Math.min(check.whole(batchSize, "batchSize", 1), count);
  const steps = check.whole(epochs, "epochs") * Math.ceil(count / size);
  check.flag(shuffle, "shuffle");
  check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
  if (onProgress !== undefined) check.callback(onProgress, "onProgress");
  signal?.throwIfAborted();

  const lengths = [x.data.length, y.data.length];
  const slice = (start: number) => ({ x: rowsOf(x, start, size), y: rowsOf(y, start, size) });
  const { handle } = stepper.plan(stepper.inputs(slice(0)), true);
  if (stepper.classes !== undefined) {
    checkLabels(examples, stepper.classes, "the data");
    if (validation) checkLabels(validation, stepper.classes, "validation");
  }
  // Writing a batch checks its ids, and any labels that a custom loss uses.
  if (handle.is_checked(0) || (handle.is_checked(1) && stepper.classes === undefined)) {
    for (let start = 0; start < count; start += size) {
      const inputs = stepper.inputs(slice(start));
      stepper.plan(inputs, true).write(inputs);
    }
  }

  const [history, readings, pacer, started]: [History, Reading[], Pacer, number] = [
    [],
    [],
    new Pacer(),
    performance.now(),
  ];
  const take = (epoch: number, step: number, samples: number, endsEpoch: boolean) => {
    const values = Promise.all([
      stepper.read("loss"),
      stepper.read("lossSum"),
      endsEpoch && stepper.hasAccuracy ? stepper.read("hitSum") : 0,
      endsEpoch && validation ? stepper.evaluate(validation) : undefined,
    ]);
    const reading = { epoch, step, samples, endsEpoch, values, settled: false };
    const settle = () => (reading.settled = true);
    values.then(settle, settle);
    readings.push(reading);
  };
  const report = async ({ epoch, step, samples, endsEpoch, values }: Reading) => {
    const [loss, lossSum, hitSum, validated] = await values;
    if (!Number.isFinite(lossSum)) {
      const advice = "try a lower lr or clipNorm, and check the data for NaN";
      throw new RlxError("diverged", `the loss had become ${lossSum} by step ${step} of ${steps}: ${advice}`);
    }
    if (endsEpoch)
      history.push({ ...stepper.metrics(lossSum, hitSum, count), ...(validated && { validation: validated }) });
    const seconds = Math.max(performance.now() - started, 0.001) / 1000;
    onProgress?.({ epoch, step, steps, loss, samplesPerSec: samples / seconds });
    signal?.throwIfAborted();
  };

  const gather = shuffle ? [gatherer(x, size), gatherer(y, size)] : [];
  for (let [epoch, step] = [1, 0]; epoch <= epochs; epoch++) {
    const order = shuffle ? permutation(count, stepper.seed, stepper.steps) : undefined;
    stepper.clearSums();
    for (let start = 0; start < count; start += size) {
      signal?.throwIfAborted();
      if (x.data.length !== lengths[0] || y.data.length !== lengths[1]) {
        throw new RlxError("argument", "the data's buffer was transferred or resized while fit was reading it");
      }
      const [rows, end] = [order?.subarray(start, start + size), Math.min(start + size, count)];
      const batch = rows ? { x: gather[0](rows), y: gather[1](rows) } : slice(start);
      stepper.step(stepper.inputs(batch), true, (plan) => plan.handle.run());
      step += 1;
      if (end === count || (readings.length === 0 && (pacer.due || step === 1))) {
        take(epoch, step, (epoch - 1) * count + end, end === count);
      }
      await stepper.room();
      await pacer.pause();
      while (readings[0]?.settled || readings.length > 4) await report(readings.shift()!);
    }
  }
  for (const reading of readings) await report(reading);
  return history;
}
