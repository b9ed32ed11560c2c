// Trains and times the models, away from the page's thread.
import type { Backend, Model, Tensor, Trainer, VisionInfo, VisionSlug } from "rlx";
import { common, engine } from "../shared/engine.js";
import { argmax, largestDifference, medianTime, softmax } from "../shared/numbers.js";
import { type Progress, expose } from "../shared/remote.js";
import { type Batches, PIXELS, digitBatches, examples, images, range, syntheticBatches } from "./data.js";
import { type Mnist, fetchMnist } from "./mnist.js";

export interface Settings {
  slug: VisionSlug;
  data: "mnist" | "synthetic";
  steps: number;
  batch: number;
  tests: number;
}

/** One backend's figures so far. */
export interface Figures {
  step: number;
  /** The time that `timedSteps` took. It leaves out the first step, which compiles, and the checkpoints. */
  trainingMs: number;
  timedSteps: number;
  forwardMs?: number;
  difference?: number;
  firstLoss?: number;
  loss?: number;
  /** Since the previous report. */
  samplesPerSec?: number;
  accuracy?: number;
}
export interface Checkpoint {
  bytes: Uint8Array;
  figures: Figures;
}
export interface Trained {
  slug: VisionSlug;
  weights: Record<string, Tensor>;
}
type Report = (figures: Figures) => void | Promise<void>;

const TRAINING = { loss: "crossEntropy", optimizer: "adam", lr: 3e-3 } as const;
const REPORT_MS = 100;
/** Reading the loss stalls a GPU, so it is read no more often than this unless REPORT_MS has passed. */
const FEWEST_STEPS_PER_REPORT = 20;
const CHECKPOINT_MS = 2000;
const TEST_PIECE = 250;

interface Run extends Settings {
  info: VisionInfo;
  batches: Batches;
  weights: Record<string, Tensor>;
  cpuLogits: Tensor;
}

let mnist: Mnist | undefined;
let run: Run;
/** Of the backend that was measured last. */
let checkpoint: Checkpoint | undefined;
/** The latest trained weights, on the CPU, where a lost device cannot take them. */
let reader: (Trained & { model?: Model }) | undefined;

async function batchesFor({ slug, data, batch }: Settings, progress: Progress): Promise<Batches> {
  const rlx = await engine();
  if (data === "synthetic") {
    using vision = rlx.vision(slug);
    return syntheticBatches(vision, batch);
  }
  mnist ??= await fetchMnist(progress);
  return digitBatches(rlx.modelInfo(slug), mnist.train, batch);
}

async function timeForward(model: Model): Promise<Figures> {
  const { x } = run.batches(0);
  const difference = largestDifference((await model.predict(x)).data, run.cpuLogits.data);
  return {
    step: 0,
    trainingMs: 0,
    timedSteps: 0,
    difference,
    forwardMs: await medianTime(() => model.predict(x), 150),
  };
}

async function train(trainer: Trainer, figures: Figures, report: Report): Promise<void> {
  const stride = Math.max(FEWEST_STEPS_PER_REPORT, run.steps / 200);
  let savedAt = -Infinity;
  for (let compiling = true; figures.step < run.steps; compiling = false) {
    const [start, from] = [performance.now(), figures.step];
    const due = () => compiling || figures.step - from >= stride || performance.now() - start > REPORT_MS;
    do {
      const { x, y } = run.batches(figures.step++);
      await trainer.step(x, y);
    } while (figures.step < run.steps && !due());
    figures.loss = await trainer.loss();
    figures.firstLoss ??= figures.loss;
    const [ms, steps] = [performance.now() - start, figures.step - from];
    if (!Number.isFinite(figures.loss)) throw new Error(`The loss became ${figures.loss} by step ${figures.step}.`);
    if (!compiling) {
      figures.trainingMs += ms;
      figures.timedSteps += steps;
      figures.samplesPerSec = (1000 * steps * run.batch) / ms;
    }
    if (performance.now() - savedAt > CHECKPOINT_MS || figures.step === run.steps) {
      checkpoint = { bytes: await trainer.save(), figures: { ...figures } };
      savedAt = performance.now();
    }
    await report(figures);
  }
}

async function testAccuracy(trainer: Trainer, progress: Progress): Promise<number> {
  let right = 0;
  for (let done = 0; done < run.tests; done += TEST_PIECE) {
    await progress("testing", done / run.tests);
    const size = Math.min(TEST_PIECE, run.tests - done);
    right += size * (await trainer.evaluate(examples(run.info, mnist!.test, range(done, size)))).accuracy!;
  }
  return right / run.tests;
}

async function odds(pixels: Uint8Array): Promise<number[][]> {
  const rlx = await engine();
  const { slug, weights } = reader!;
  if (!reader!.model) {
    reader!.model = rlx.model(slug, { backend: "cpu" });
    reader!.model.setWeights(weights);
  }
  const indices = range(0, pixels.length / PIXELS);
  const { data } = await reader!.model.predict(images(rlx.modelInfo(slug), pixels, indices));
  return indices.map((i) => softmax(data.subarray(10 * i, 10 * i + 10)));
}

const api = {
  ...common,

  async listModels(): Promise<VisionInfo[]> {
    const rlx = await engine();
    return rlx.listVisionModels().map((slug) => rlx.modelInfo(slug));
  },

  /** Loads the data, and fixes the starting weights and the CPU's answer that every backend is held to. */
  async prepare(settings: Settings, progress: Progress): Promise<void> {
    const rlx = await engine();
    const batches = await batchesFor(settings, progress);
    using model = rlx.model(settings.slug, { backend: "cpu", seed: 1 });
    const [weights, cpuLogits] = [await model.weights(), await model.predict(batches(0).x)];
    run = { ...settings, info: rlx.modelInfo(settings.slug), batches, weights, cpuLogits };
  },

  lastCheckpoint: () => checkpoint,

  /** Trains and tests as prepared, from the beginning or from a checkpoint. */
  async measure(
    backend: Backend,
    from: Checkpoint | undefined,
    report: Report,
    progress: Progress,
  ): Promise<{ figures: Figures; trained?: Trained }> {
    checkpoint = from;
    const rlx = await engine();
    using model = rlx.model(run.slug, { backend });
    model.setWeights(run.weights);
    const trainer = model.trainer(TRAINING);
    if (from) await trainer.load(from.bytes);
    const figures = from ? { ...from.figures } : await timeForward(model);
    await train(trainer, figures, report);
    if (run.data === "synthetic") return { figures };

    figures.accuracy = await testAccuracy(trainer, progress);
    return { figures, trained: { slug: run.slug, weights: await model.weights() } };
  },

  /** Sets the weights that read digits. */
  readWith(trained: Trained): void {
    reader?.model?.dispose();
    reader = trained;
  },

  async testDigits(count: number): Promise<{ pixels: Uint8Array; label: number; guess: number }[]> {
    const { pixels, labels } = mnist!.test;
    return (await odds(pixels.subarray(0, count * PIXELS))).map((chances, i) => ({
      pixels: pixels.slice(i * PIXELS, (i + 1) * PIXELS),
      label: labels[i],
      guess: argmax(chances),
    }));
  },

  read: async (pixels: Uint8Array) => (await odds(pixels))[0],
};

export type Api = typeof api;
expose(api);
