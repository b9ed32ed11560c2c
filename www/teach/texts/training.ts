// Fine-tunes a sentence model. As with pictures, the new head always learns first and alone, so that the layers under
// it, if they learn at all, start from a classifier that works.
import type { Tensor, TextModel } from "rlx";
import { counting, downloadOptions, engine } from "../../shared/engine.js";
import { ADAM, FIRST_EPOCHS, type Run, fitEpochs } from "../epochs.js";
import { diagonal, withAveraging } from "./averaging.js";
import type { Case } from "./exam.js";

export type Scope = "head" | "layers" | "all";
export interface Lesson {
  /** Its id on the hub. */
  model: string;
  classes: string[];
  training: Case[];
  heldOut: Case[];
  scope: Scope;
  epochs: number;
}

const LARGEST_BATCH = 16;
/** Of each text, while the layers learn. */
const MOST_TOKENS = 128;
/** The head's rate for one step an epoch. With more steps it is lower, or the head grows too sure of itself. */
const HEAD_RATE = 0.01;
/** At the first step. They fall evenly to zero. */
const RATES = { layers: 2e-4, all: 1e-4 };
const LAST_LAYERS = 2;
/** It keeps the pooler's tanh close to a straight line. */
const POOLER_SCALE = 0.25;

const stepsFor = (cases: Case[]) => Math.ceil(cases.length / LARGEST_BATCH);
/** The batches are of one size, near enough: a last one of a single text would count as much as a full one. */
const batchSizeFor = (cases: Case[]) => Math.ceil(cases.length / stepsFor(cases));
const labelsOf = (cases: Case[]): Tensor => ({
  data: Int32Array.from(cases, ({ label }) => label),
  shape: [cases.length],
});

/** Gives the model, and what the names of its averaging layer begin with. */
async function loadModel({ model: id, classes }: Lesson, { placement, progress }: Run) {
  await progress("Loading the model…", 0);
  const rlx = await engine();
  const options = { ...downloadOptions(placement, progress), backend: "cpu", labels: classes } as const;
  const original = await rlx.loadTextModel(id, options);
  const { files, layer } = withAveraging(rlx, await original.exportFiles().finally(() => original.dispose()));
  return { model: await rlx.loadTextModel(files, { backend: placement.backend }), averaging: layer };
}

/** What the pooler reads for each text. While only the head learns, it is the same in every epoch. */
async function featuresOf(model: TextModel, cases: Case[], { progress }: Run): Promise<Float32Array[]> {
  await progress("Reading the texts…", 0);
  const texts = cases.map(({ text }) => text);
  const onProgress = counting(progress, "Reading the texts");
  const { data, shape } = await model.embed(texts, { pooling: "cls", normalize: false, onProgress });
  return texts.map((_, i) => data.subarray(i * shape[1], (i + 1) * shape[1]) as Float32Array);
}

/** A pooler that centres the features on the mean of `rows`: its weights, and what it gives for any rows. */
function centringPooler(rows: Float32Array[]) {
  const size = rows[0].length;
  const bias = Float32Array.from({ length: size }, (_, i) => {
    const mean = rows.reduce((sum, row) => sum + row[i], 0) / rows.length;
    return -POOLER_SCALE * mean;
  });
  const weights = {
    "bert.pooler.dense.weight": diagonal(size, POOLER_SCALE),
    "bert.pooler.dense.bias": { data: bias, shape: [size] },
  };
  function pool(features: Float32Array[]): Tensor {
    const data = new Float32Array(features.length * size);
    for (const [at, row] of features.entries()) {
      for (let i = 0; i < size; i++) data[at * size + i] = Math.tanh(POOLER_SCALE * row[i] + bias[i]);
    }
    return { data, shape: [features.length, size] };
  }
  return { size, weights, pool };
}

async function trainHead(model: TextModel, lesson: Lesson, run: Run): Promise<void> {
  const { classes, training, scope, epochs } = lesson;
  const heldOut = scope === "head" ? lesson.heldOut : [];
  const features = await featuresOf(model, [...training, ...heldOut], run);
  const { size, weights, pool } = centringPooler(features.slice(0, training.length));
  const data = { x: pool(features.slice(0, training.length)), y: labelsOf(training) };

  const rlx = await engine();
  using head = rlx.model((x, nn) => nn.linear("classifier", x, classes.length), { input: [size], backend: "cpu" });
  // A few examples could not undo random first weights.
  head.setWeights({
    "classifier.weight": { data: new Float32Array(classes.length * size), shape: [classes.length, size] },
    "classifier.bias": { data: new Float32Array(classes.length), shape: [classes.length] },
  });
  const stepsPerEpoch = stepsFor(training);
  const batchSize = batchSizeFor(training);
  const trainer = head.trainer({ ...ADAM, lr: HEAD_RATE / Math.sqrt(stepsPerEpoch) });
  if (scope === "head") {
    const exam = heldOut.length ? { x: pool(features.slice(training.length)), y: labelsOf(heldOut) } : undefined;
    await fitEpochs(trainer, run, { epochs, stepsPerEpoch, backend: "cpu", data, batchSize, heldOut: exam });
  } else {
    await trainer.fit(data, { epochs: FIRST_EPOCHS, batchSize });
  }
  model.setWeights({ ...weights, ...(await head.weights()) });
}

async function trainLayers(model: TextModel, averaging: string, lesson: Lesson, run: Run): Promise<void> {
  const { classes, training, heldOut, scope, epochs } = lesson;
  const batches = (cases: Case[], shuffle: boolean) => {
    const examples = cases.map(({ text, label }) => ({ text, label: classes[label] }));
    return model.batches(examples, {
      batchSize: batchSizeFor(cases),
      maxLength: Math.min(MOST_TOKENS, model.maxLength),
      shuffle,
    });
  };
  const stepsPerEpoch = stepsFor(training);
  const rate = scope === "all" ? RATES.all : RATES.layers;
  const isLast = model.lastLayers(LAST_LAYERS + 1);
  using trainer = model.trainer({
    ...ADAM,
    lr: (step) => rate * Math.max(0, 1 - step / (epochs * stepsPerEpoch)),
    trainable: (name) => (scope === "all" || isLast(name)) && !name.startsWith(averaging),
  });
  await fitEpochs(trainer, run, {
    epochs,
    stepsPerEpoch,
    backend: model.backend,
    data: batches(training, true),
    heldOut: heldOut.length ? batches(heldOut, false) : undefined,
  });
}

/** The caller disposes of the model. */
export async function trainedModel(lesson: Lesson, run: Run): Promise<TextModel> {
  const { model, averaging } = await loadModel(lesson, run);
  try {
    if (!run.checkpoint) await trainHead(model, lesson, run);
    if (lesson.scope !== "head") await trainLayers(model, averaging, lesson, run);
    return model;
  } catch (error) {
    model.dispose();
    throw error;
  }
}
