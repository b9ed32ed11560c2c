// Reads tables, trains classifiers, checks a user's, and classifies with them, away from the page's thread.
import { type Placement, common } from "../shared/engine.js";
import { type Progress, expose, messageOf } from "../shared/remote.js";
import type { Checkpoint, OnLoss, Run } from "./epochs.js";
import * as pictures from "./pictures/classifier.js";
import * as texts from "./texts/classifier.js";

/** Until it has finished. */
let run: Run | undefined;

/** Keeps a training's checkpoint where the page can ask for it after a failure. */
function resumable<Lesson, Result>(train: (lesson: Lesson, run: Run) => Promise<Result>) {
  return async (
    lesson: Lesson,
    from: Checkpoint | undefined,
    placement: Placement,
    onLoss: OnLoss,
    progress: Progress,
  ) => {
    run = { checkpoint: from, placement, onLoss, progress };
    const result = await train(lesson, run);
    run = undefined;
    return result;
  };
}

/** Names the user's file in any failure. */
function naming<Result>(open: (file: File, placement: Placement, progress: Progress) => Promise<Result>): typeof open {
  return (file, placement, progress) =>
    open(file, placement, progress).catch((cause: unknown) => {
      throw new Error(`${file.name} was not loaded: ${messageOf(cause)}`, { cause });
    });
}

const api = {
  ...common,
  lastCheckpoint: () => run?.checkpoint,

  trainOnPictures: resumable(pictures.train),
  openPictureClassifier: naming(pictures.open),
  classifyPicture: pictures.classify,

  trainOnTexts: resumable(texts.train),
  openTextClassifier: naming(texts.open),
  classifyTexts: texts.classify,

  async readTable(file: Blob) {
    // The parser and the encodings' tables are a large download, which typed texts need not wait for.
    const { readTable } = await import("./tables/read.js");
    return readTable(new Uint8Array(await file.arrayBuffer()));
  },
};

export type Api = typeof api;
expose(api);
