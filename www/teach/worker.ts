// Fine-tunes ResNet-18 and classifies with the result, away from the page's thread.
import type { ImageModel, Metadata, Model, Tensor, Trainer } from "rlx";
import { NAMES } from "../shared/backends.js";
import { type Placement, common, downloadOptions, engine } from "../shared/engine.js";
import { product, softmax } from "../shared/numbers.js";
import { type Progress, expose, isDeviceLost, messageOf } from "../shared/remote.js";

export type Scope = "head" | "stage" | "all";
export interface Example {
  blob: Blob;
  label: number;
}
export interface Lesson {
  classes: string[];
  examples: Example[];
  scope: Scope;
  epochs: number;
}
export interface Checkpoint {
  bytes: Uint8Array;
  epoch: number;
}
type OnLoss = (step: number, steps: number, loss: number) => void | Promise<void>;

const MODEL = "timm/resnet18.a1_in1k";
const FEATURES = 512;
const BATCH = 8;
const FORMAT = { format: "rlx-teach", version: "1" };
const SCOPES: Record<Scope, { lr: number; trainable: (name: string) => boolean }> = {
  head: { lr: 3e-3, trainable: () => true },
  stage: { lr: 1e-3, trainable: (name) => /^(layer4|fc)\./.test(name) },
  all: { lr: 3e-4, trainable: () => true },
};

/** The training under way. It is in ordinary memory, so it outlives a lost device. */
let work: Lesson & { inputs?: Tensor; checkpoint?: Checkpoint };
/** The classifier in use. `model` is made from `file` when it is needed. */
let current: { file: Blob; classes: string[]; model?: ImageModel; asked?: Placement["backend"] } | undefined;

async function resnet(classes: number, placement: Placement, progress: Progress) {
  await progress("Loading the model…", 0);
  return (await engine()).loadResNet(MODEL, { ...downloadOptions(placement, progress), classes });
}

/** Applies `convert` to the pictures a batch at a time, and joins the results. */
async function gather(convert: (blobs: Blob[]) => Promise<Tensor>, progress: Progress) {
  const { examples } = work;
  let all: Tensor | undefined;
  for (let start = 0; start < examples.length; start += BATCH) {
    await progress(`Looking at picture ${start + 1} of ${examples.length}…`, start / examples.length);
    const {
      data,
      shape: [, ...each],
    } = await convert(examples.slice(start, start + BATCH).map(({ blob }) => blob));
    all ??= { data: new Float32Array(examples.length * product(each)), shape: [examples.length, ...each] };
    all.data.set(data, start * product(each));
  }
  return all!;
}

/**
 * When only the last layer learns, the rest gives the same features in every epoch, so they are computed once.
 * A last layer that is the identity matrix makes the model put them out.
 */
async function features(placement: Placement, progress: Progress): Promise<Tensor> {
  using body = await resnet(FEATURES, placement, progress);
  const identity = Float32Array.from({ length: FEATURES ** 2 }, (_, i) => Number(i % (FEATURES + 1) === 0));
  body.setWeights({
    "fc.weight": { data: identity, shape: [FEATURES, FEATURES] },
    "fc.bias": { data: new Float32Array(FEATURES), shape: [FEATURES] },
  });
  return await gather(async (blobs) => body.predict(await body.preprocess(blobs)), progress);
}

async function fit(model: Model, x: Tensor, onLoss: OnLoss, progress: Progress): Promise<void> {
  const { examples, epochs, scope, checkpoint } = work;
  const trainer: Trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", ...SCOPES[scope] });
  if (checkpoint) await trainer.load(checkpoint.bytes);
  const y = { data: Int32Array.from(examples, ({ label }) => label), shape: [examples.length] };
  const perEpoch = Math.ceil(examples.length / BATCH);
  for (let epoch = checkpoint?.epoch ?? 0; epoch < epochs; epoch++) {
    await progress(`Epoch ${epoch + 1} of ${epochs}, on ${NAMES[model.backend]}…`, epoch / epochs);
    const report = (step: number, loss: number) => onLoss(epoch * perEpoch + step, epochs * perEpoch, loss);
    await trainer.fit({ x, y }, { batchSize: BATCH, onProgress: ({ step, loss }) => void report(step, loss) });
    await report(perEpoch, await trainer.loss());
    work.checkpoint = { bytes: await trainer.save(), epoch: epoch + 1 };
  }
}

function classesIn(metadata: Metadata): string[] {
  if (metadata.format !== FORMAT.format) throw new Error("it was not saved by this page, so it has no class names");
  if (metadata.version !== FORMAT.version) {
    throw new Error(`it has version ${metadata.version}, and this page reads version ${FORMAT.version}`);
  }
  const classes: unknown = JSON.parse(metadata.classes ?? "null");
  if (Array.isArray(classes) && classes.length > 1 && classes.every((name) => typeof name === "string")) return classes;
  throw new Error("its class names are damaged");
}

async function restore(bytes: ArrayBuffer, classes: string[], placement: Placement, progress: Progress) {
  const model = await resnet(classes.length, placement, progress);
  try {
    await model.load(bytes);
    return model;
  } catch (error) {
    model.dispose();
    throw error;
  }
}

function adopt(classifier: typeof current): void {
  current?.model?.dispose();
  current = classifier;
}

const api = {
  ...common,

  begin(lesson: Lesson, checkpoint?: Checkpoint): void {
    work = { ...lesson, checkpoint };
  },

  lastCheckpoint: () => work.checkpoint,

  /** Goes on from the last finished epoch. Returns the weights' file, which becomes the classifier in use. */
  async train(placement: Placement, onLoss: OnLoss, progress: Progress): Promise<Blob> {
    const { classes, scope } = work;
    if (scope === "head") work.inputs ??= await features(placement, progress);
    using model = await resnet(classes.length, placement, progress);
    work.inputs ??= await gather((blobs) => model.preprocess(blobs), progress);
    if (scope === "head") {
      const rlx = await engine();
      using head = rlx.model((x, nn) => nn.linear("fc", x, classes.length), { input: [FEATURES], backend: "cpu" });
      await fit(head, work.inputs, onLoss, progress);
      model.setWeights(await head.weights());
    } else {
      await fit(model, work.inputs, onLoss, progress);
    }
    const bytes = await model.save({ metadata: { ...FORMAT, classes: JSON.stringify(classes) } });
    const file = new Blob([bytes as Uint8Array<ArrayBuffer>], { type: "application/octet-stream" });
    work.inputs = work.checkpoint = undefined;
    adopt({ file, classes });
    return file;
  },

  /** Takes up a classifier that this page stored. Nothing is loaded until it is used. */
  use: (file: Blob, classes: string[]) => adopt({ file, classes }),

  /** Takes up a user's file and returns its class names. One that is refused changes nothing. */
  async open(file: File, placement: Placement, progress: Progress): Promise<{ file: Blob; classes: string[] }> {
    try {
      const bytes = await file.arrayBuffer();
      const classes = classesIn((await engine()).readSafetensors(bytes).metadata);
      const model = await restore(bytes, classes, placement, progress);
      // A copy, since the user may move or delete the original.
      const copy = new Blob([bytes], { type: "application/octet-stream" });
      adopt({ file: copy, classes, model, asked: placement.backend });
      return { file: copy, classes };
    } catch (cause) {
      throw new Error(`${file.name} was not loaded: ${messageOf(cause)}`, { cause });
    }
  },

  /** The chance of each class. */
  async classify(blob: Blob, placement: Placement, progress: Progress): Promise<number[]> {
    const { file, classes } = current!;
    if (current!.asked !== placement.backend) {
      const model = await restore(await file.arrayBuffer(), classes, placement, progress);
      adopt({ file, classes, model, asked: placement.backend });
    }
    const model = current!.model!;
    try {
      return softmax((await model.predict(await model.preprocess([blob]))).data);
    } catch (error) {
      if (isDeviceLost(error)) adopt({ file, classes });
      throw error;
    }
  },
};

export type Api = typeof api;
expose(api);
