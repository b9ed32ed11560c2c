// Trains a classifier, checks a user's, and classifies with one, away from the page's thread.
import type { ImageModel, Metadata } from "rlx";
import { type Placement, common, engine } from "../shared/engine.js";
import { softmax } from "../shared/numbers.js";
import { type Progress, expose, isDeviceLost, messageOf } from "../shared/remote.js";
import { type Checkpoint, type Lesson, type OnLoss, Training, loadResNet } from "./training.js";

const FORMAT = { format: "rlx-teach", version: "1" };

/** Until it has finished. */
let training: Training | undefined;
/** The classifier in use. `model` is made from `file` when it is needed. */
let current: { file: Blob; classes: string[]; model?: ImageModel; asked?: Placement["backend"] } | undefined;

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
  const model = await loadResNet(classes.length, placement, progress);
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

  /** Gives the weights' file. */
  async train(
    lesson: Lesson,
    from: Checkpoint | undefined,
    placement: Placement,
    onLoss: OnLoss,
    progress: Progress,
  ): Promise<Blob> {
    training = new Training(lesson, from, placement, onLoss, progress);
    const bytes = await training.run({ ...FORMAT, classes: JSON.stringify(lesson.classes) });
    training = undefined;
    return new Blob([bytes as Uint8Array<ArrayBuffer>], { type: "application/octet-stream" });
  },

  lastCheckpoint: () => training?.checkpoint,

  /** Sets the classifier for `classify`. Nothing is loaded until then. */
  use: (file: Blob, classes: string[]) => adopt({ file, classes }),

  /** Checks a user's file. Gives its class names and a copy, since the user may move or delete the original. */
  async open(file: File, placement: Placement, progress: Progress): Promise<{ file: Blob; classes: string[] }> {
    try {
      const bytes = await file.arrayBuffer();
      const classes = classesIn((await engine()).readSafetensors(bytes).metadata);
      (await restore(bytes, classes, placement, progress)).dispose();
      return { file: new Blob([bytes], { type: "application/octet-stream" }), classes };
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
