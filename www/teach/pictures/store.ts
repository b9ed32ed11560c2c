// What is stored about pictures.
import { Database } from "../../shared/database.js";
import { newId } from "../../shared/ids.js";
import { type Class, type Classifier, type Example, Store } from "../store.js";
import type { Scope } from "./training.js";

export interface Picture extends Example {
  name: string;
  blob: Blob;
}
export interface PictureClassifier extends Classifier {
  /** What it learned each class from. Not known for one from a file, or from version 1. */
  pictureIds?: string[][];
}
export interface Settings {
  scope: Scope;
  epochs: number;
}

/** Version 1 lacks only a classifier's `pictureIds`. */
export const store = new Store<Picture, PictureClassifier, Settings>(new Database("rlx-teach", 2), "picture");

export const addPicture = (owner: Class, name: string, blob: Blob) =>
  store.addExamples([{ id: newId(), classId: owner.id, name, blob }], [owner]);
