// The classifier in use: what it knows, trying it on pictures, and loading, downloading and deleting it.
import { Chart } from "../shared/chart.js";
import { connect } from "../shared/connection.js";
import { bar, byId, element } from "../shared/dom.js";
import { type Picked, download } from "../shared/files.js";
import { placement } from "../shared/hub.js";
import { job, showStatus } from "../shared/job.js";
import { DEVICE_LOST, showError } from "../shared/notices.js";
import { count, percent } from "../shared/numbers.js";
import { Refusal } from "../shared/remote.js";
import { openCamera } from "./camera.js";
import { readPictures, thumbnail } from "./pictures.js";
import {
  type Classifier,
  allClasses,
  currentClassifier,
  deleteClassifier,
  isClassifierUnsaved,
  saveClassifier,
} from "./store.js";
import type { Api } from "./worker.js";

const SHOWN_CLASSES = 3;

/** The classifier that the worker was last given. */
let given: Classifier | undefined;
export const worker = connect<Api>("teach", (): unknown => given && worker.use(given.file, given.classes));
export const chart = new Chart(byId("loss"), [{ label: "Training loss", colour: "accent" }]);
let onShow: Classifier | undefined;

const listOf = (names: string[]) => new Intl.ListFormat("en").format(names);
const isSame = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

function isOutdated({ classes, pictureIds }: Classifier): boolean {
  const now = allClasses();
  if (now.every(({ pictures }) => !pictures.length)) return false;
  const names = now.map(({ name }) => name.trim());
  const ids = now.map(({ pictures }) => pictures.map(({ id }) => id));
  return !isSame(names, classes) || (pictureIds !== undefined && !isSame(ids, pictureIds));
}

export function showLosses(): void {
  chart.reset(onShow?.losses.at(-1)?.[0]);
  for (const [step, loss] of onShow?.losses ?? []) chart.add(0, step, loss);
}

export function showClassifier(): void {
  const classifier = currentClassifier();
  byId("outdated").hidden = !classifier || !isOutdated(classifier);
  byId("unsaved").hidden = !classifier || !isClassifierUnsaved();
  if (classifier === onShow) return;
  onShow = classifier;
  for (const id of ["try", "download", "delete"]) byId<HTMLButtonElement>(id).disabled = !classifier;
  byId("classifier").textContent = classifier
    ? `This classifier knows ${listOf(classifier.classes)}.`
    : "Train a classifier, or load one that you downloaded.";
  byId("guesses").replaceChildren();
  showLosses();
}

/** `done` says where it came from, as in "Trained". */
export async function keep(classifier: Classifier, done: string): Promise<void> {
  await saveClassifier(classifier);
  showStatus(isClassifierUnsaved() ? `${done}, but not saved.` : `${done}.`, 1);
}

async function guess(name: string, blob: Blob): Promise<void> {
  const classifier = requireClassifier();
  if (given !== classifier) {
    given = classifier;
    await worker.use(classifier.file, classifier.classes);
  }
  const chances = await worker.classify(blob, placement(), showStatus);
  const ranked = chances.map((chance, i) => ({ chance, label: classifier.classes[i] }));
  ranked.sort((a, b) => b.chance - a.chance);
  const bars = ranked.slice(0, SHOWN_CLASSES).map(({ label, chance }) => bar(label, chance, percent(chance)));
  const title = element("h3", {}, ranked[0].label);
  const verdict = element("div", {}, title, element("div", { className: "bars" }, ...bars));
  byId("guesses").prepend(element("li", { className: "guess" }, thumbnail(blob, name), verdict));
}

function requireClassifier(): Classifier {
  const classifier = currentClassifier();
  if (!classifier) throw new Refusal("Train or load a classifier first.");
  return classifier;
}

function trial(work: () => Promise<void>): Promise<void> {
  const again = { label: "Try again", run: () => trial(work) };
  const recover = () => showError(`${DEVICE_LOST} Your classifier is kept.`, again);
  return job(async () => {
    requireClassifier();
    await work();
    showStatus("Ready.");
  }, recover);
}

export function tryFiles(picked: Picked[]): Promise<void> {
  return trial(async () => {
    let done = 0;
    for await (const { file, blob } of readPictures(picked)) {
      showStatus(`Looking at picture ${done + 1} of ${picked.length}…`, done / picked.length);
      await guess(file.name, blob);
      done++;
    }
  });
}

export const tryCamera = () => openCamera("Try a picture", (blob) => trial(() => guess("Camera picture", blob)), true);

/** Asks before the classifier in use is lost. */
function mayDiscard(verb: string): boolean {
  const classifier = currentClassifier();
  if (!classifier) return true;
  return confirm(
    `${verb} the classifier that knows ${listOf(classifier.classes)}? Unless you have downloaded its weights, they will be lost.`,
  );
}

export function loadWeights([{ file }]: Picked[]): Promise<void> {
  return job(async () => {
    const opened = await worker.open(file, placement(), showStatus);
    if (!mayDiscard("Replace")) return showStatus(`${file.name} was not loaded.`);
    await keep(
      { ...opened, losses: [] },
      `Loaded ${count(opened.classes.length, "class", "classes")} from ${file.name}`,
    );
  });
}

export const downloadWeights = () => download(requireClassifier().file, "classifier.safetensors");

export function discardClassifier(): void {
  if (!mayDiscard("Delete")) return;
  void deleteClassifier();
  showStatus("Ready.");
  byId("load").focus();
}
