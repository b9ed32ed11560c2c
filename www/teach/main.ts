import { showBackendMenu } from "../shared/backends.js";
import { Chart } from "../shared/chart.js";
import { connect } from "../shared/connection.js";
import { bar, byId, element, onSubmit, valueOf } from "../shared/dom.js";
import { type Picked, acceptDrops, download, pickFiles } from "../shared/files.js";
import { placement } from "../shared/hub.js";
import { job, showStatus, start } from "../shared/job.js";
import { DEVICE_LOST, offerRecovery, showError, withdraw } from "../shared/notices.js";
import { argmax, count, percent } from "../shared/numbers.js";
import { Refusal } from "../shared/remote.js";
import { addClass, addFolders, showClasses, trainingSet } from "./classes.js";
import { openCamera, readPictures, thumbnail } from "./pictures.js";
import { type Classifier, type Settings, loadSaved, saveClassifier, saveSettings } from "./store.js";
import type { Api, Checkpoint, Lesson, Scope } from "./worker.js";

const USUAL_EPOCHS: Record<Scope, number> = { head: 30, stage: 5, all: 5 };
const SHOWN_GUESSES = 20;
const SHOWN_CLASSES = 3;

const worker = connect<Api>("teach", (): unknown => classifier && worker.use(classifier.file, classifier.classes));
const chart = new Chart(byId("loss"), [{ label: "Training loss", colour: "accent" }]);
let classifier: Classifier | undefined;
/** Of the training under way. */
let lesson: Lesson;
const losses = new Map<number, number>();

const readSettings = (): Settings => ({ scope: valueOf("scope") as Scope, epochs: Number(valueOf("epochs")) });

function showClassifier(next: Classifier | undefined): void {
  classifier = next;
  byId<HTMLFieldSetElement>("try").disabled = byId<HTMLButtonElement>("download").disabled = !next;
  byId("classifier").textContent = next
    ? `This classifier knows ${new Intl.ListFormat("en").format(next.classes)}.`
    : "Train a classifier, or load one that you downloaded.";
  byId("guesses").replaceChildren();
  chart.reset(next?.losses.at(-1)?.[0]);
  for (const [step, loss] of next?.losses ?? []) chart.add(0, step, loss);
}

async function keep(next: Classifier, status: string): Promise<void> {
  await saveClassifier(next);
  showClassifier(next);
  showStatus(status, 1);
}

async function train(from?: Checkpoint): Promise<void> {
  const onLoss = (step: number, steps: number, loss: number) => {
    if (!losses.size) chart.reset(steps);
    losses.set(step, loss);
    chart.add(0, step, loss);
  };
  await worker.begin(lesson, from);
  const file = await worker.train(placement(), onLoss, showStatus);
  await keep({ file, classes: lesson.classes, losses: [...losses].sort(([a], [b]) => a - b) }, "Trained.");
}

async function offerToResume(): Promise<void> {
  const checkpoint = await worker.lastCheckpoint();
  const epoch = checkpoint?.epoch;
  const kept = epoch ? `The last checkpoint is from the end of epoch ${epoch}.` : "Your pictures are kept.";
  offerRecovery(kept, epoch ? `Continue from epoch ${epoch}` : "Try again", () =>
    job(() => train(checkpoint), offerToResume),
  );
}

async function guess(name: string, blob: Blob): Promise<void> {
  const { classes } = classifier!;
  const chances = await worker.classify(blob, placement(), showStatus);
  const ranked = chances.map((chance, i) => ({ chance, label: classes[i] })).sort((a, b) => b.chance - a.chance);
  const bars = ranked.slice(0, SHOWN_CLASSES).map(({ label, chance }) => bar(label, chance, percent(chance)));
  const title = element("h3", {}, classes[argmax(chances)]);
  const verdict = element("div", {}, title, element("div", { className: "bars" }, ...bars));
  byId("guesses").prepend(element("li", { className: "guess" }, thumbnail(blob, name), verdict));
  byId("guesses").children[SHOWN_GUESSES]?.remove();
}

function trial(work: () => Promise<void>): Promise<void> {
  const recover = () =>
    showError(`${DEVICE_LOST} Your classifier is kept.`, { label: "Try again", run: () => trial(work) });
  return job(async () => {
    if (!classifier) throw new Refusal("Train or load a classifier first.");
    await work();
    showStatus("Ready.");
  }, recover);
}

const tryFiles = (picked: Picked[]) =>
  trial(async () => {
    for await (const { file, blob } of readPictures(picked)) await guess(file.name, blob);
  });

const loadWeights = ([{ file }]: Picked[]) =>
  job(async () => {
    const opened = await worker.open(file, placement(), showStatus);
    await keep(
      { ...opened, losses: [] },
      `Loaded ${count(opened.classes.length, "class", "classes")} from ${file.name}.`,
    );
  });

onSubmit("form", () =>
  job(async () => {
    lesson = { ...trainingSet(), ...readSettings() };
    losses.clear();
    withdraw("offer");
    await train();
  }, offerToResume),
);
byId("scope").oninput = () => (byId<HTMLInputElement>("epochs").valueAsNumber = USUAL_EPOCHS[readSettings().scope]);
byId("form").onchange = () => saveSettings(readSettings());
byId("add-class").onclick = () => addClass().rename();
byId("add-folders").onclick = () => pickFiles({ folder: true }, addFolders);
byId("try-files").onclick = () => pickFiles({ accept: "image/*" }, tryFiles);
byId("try-camera").onclick = () =>
  openCamera("Try a picture", (blob) => trial(() => guess("Camera picture", blob)), true);
acceptDrops(byId("trial"), (picked) => (picked[0].file.name.endsWith(".safetensors") ? loadWeights : tryFiles)(picked));
byId("download").onclick = () => download(classifier!.file, "classifier.safetensors");
byId("load").onclick = () => pickFiles({ accept: ".safetensors", single: true }, loadWeights);

const saved = await loadSaved();
showClasses(saved.classes, saved.pictures);
showClassifier(saved.classifier);
for (const [id, value] of Object.entries(saved.settings ?? {})) byId<HTMLInputElement>(id).value = String(value);

await start(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Ready.");
});
