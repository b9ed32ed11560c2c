// The worker's classifier of texts: training one, checking a user's, and classifying with one.
import type { TextModel } from "rlx";
import { type Placement, counting, engine } from "../../shared/engine.js";
import type { Progress } from "../../shared/remote.js";
import type { Run } from "../epochs.js";
import { type Handle, Loaded } from "../loaded.js";
import { type Exam, mark } from "./exam.js";
import { type Lesson, trainedModel } from "./training.js";

async function restore(file: Blob, { backend }: Placement, progress: Progress): Promise<TextModel> {
  await progress("Loading the classifier…", 0);
  const { unzip } = await import("../../shared/zip.js");
  return (await engine()).loadTextModel(await unzip(file, "config.json", "a model"), { backend });
}

const loaded = new Loaded(({ file }, placement, progress) => restore(file, placement, progress));

/** For each text, the chance of each class, in the model's order. */
async function chancesOf(model: TextModel, texts: string[], progress: Progress): Promise<number[][]> {
  const answers = await model.classify(texts, { onProgress: counting(progress, "Classifying") });
  return answers.map((ranked) => {
    const scores = new Map(ranked.map(({ label, score }) => [label, score]));
    return model.labels.map((label) => scores.get(label)!);
  });
}

/** Gives the model's files as a zip, and its marks on the held-out texts. */
export async function train(lesson: Lesson, run: Run): Promise<{ file: Blob; exam: Exam }> {
  const { classes, training, heldOut } = lesson;
  // Before the training, so that a failure to fetch it costs nothing.
  const { zip } = await import("../../shared/zip.js");
  loaded.unload();
  using model = await trainedModel(lesson, run);
  const texts = heldOut.map(({ text }) => text);
  const exam = mark(classes.length, training.length, heldOut, await chancesOf(model, texts, run.progress));
  await run.progress("Saving the classifier…", 1);
  return { file: zip(await model.exportFiles()), exam };
}

/** Gives a file's class names and a copy, since the user may move or delete the original. */
export async function open(file: File, placement: Placement, progress: Progress) {
  using model = await restore(file, placement, progress);
  if (model.labels.length < 2) throw new Error("its model is not a classifier of two classes or more");
  // The library refuses a head that is for another task.
  await model.classify(["text"]);
  return { file: new Blob([await file.arrayBuffer()], { type: "application/zip" }), classes: [...model.labels] };
}

export function classify(handle: Handle, texts: string[], placement: Placement, progress: Progress) {
  return loaded.use(handle, placement, progress, (model) => chancesOf(model, texts, progress));
}
