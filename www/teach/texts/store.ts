// What is stored about texts.
import { Database } from "../../shared/database.js";
import { type Classifier, type Example, Store } from "../store.js";
import type { Exam } from "./exam.js";
import type { Lesson } from "./training.js";

export interface Text extends Example {
  text: string;
}
/** One from a file has neither of these. */
export interface TextClassifier extends Classifier {
  /** Each class's texts when it was trained, the held-out ones included. */
  textIds?: string[][];
  exam?: Exam;
}
export interface Settings extends Pick<Lesson, "model" | "scope" | "epochs"> {
  /** The percentage of each class that is held out. */
  share: number;
}

export const store = new Store<Text, TextClassifier, Settings>(new Database("rlx-teach-texts", 1), "text");
