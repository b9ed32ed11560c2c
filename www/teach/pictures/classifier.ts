// The worker's classifier of pictures: training one, checking a user's, and classifying with one.
import type { Metadata } from "rlx";
import { type Placement, engine } from "../../shared/engine.js";
import { softmax } from "../../shared/numbers.js";
import type { Progress } from "../../shared/remote.js";
import type { Run } from "../epochs.js";
import { type Handle, Loaded } from "../loaded.js";
import { type Lesson, Training, loadResNet } from "./training.js";

const FORMAT = { format: "rlx-teach", version: "1" };

const blobOf = (bytes: BlobPart) => new Blob([bytes], { type: "application/octet-stream" });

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

const loaded = new Loaded(async ({ file, classes }, placement, progress) =>
  restore(await file.arrayBuffer(), classes, placement, progress),
);

/** Gives the weights' file. */
export async function train(lesson: Lesson, run: Run): Promise<Blob> {
  const bytes = await new Training(lesson, run).finish({ ...FORMAT, classes: JSON.stringify(lesson.classes) });
  return blobOf(bytes as Uint8Array<ArrayBuffer>);
}

/** Gives a file's class names and a copy, since the user may move or delete the original. */
export async function open(file: File, placement: Placement, progress: Progress) {
  const bytes = await file.arrayBuffer();
  const classes = classesIn((await engine()).readSafetensors(bytes).metadata);
  (await restore(bytes, classes, placement, progress)).dispose();
  return { file: blobOf(bytes), classes };
}

/** The chance of each class. */
export function classify(handle: Handle, blob: Blob, placement: Placement, progress: Progress): Promise<number[]> {
  return loaded.use(handle, placement, progress, async (model) =>
    softmax((await model.predict(await model.preprocess([blob]))).data),
  );
}
