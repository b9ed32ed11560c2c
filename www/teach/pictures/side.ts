// The Pictures side of the page.
import { byId, element, valueOf } from "../../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../../shared/files.js";
import { placement } from "../../shared/hub.js";
import { showStatus } from "../../shared/job.js";
import { showCards } from "../cards.js";
import { worker } from "../connection.js";
import { Panel, verdict } from "../panel.js";
import { type Course, classesToLearn, teach } from "../run.js";
import type { Side } from "../sides.js";
import { addFolders } from "./adding.js";
import { openCamera } from "./camera.js";
import { PictureCard } from "./card.js";
import { readPictures, thumbnail } from "./reading.js";
import { type PictureClassifier, type Settings, store } from "./store.js";
import type { Scope } from "./training.js";

const USUAL_EPOCHS: Record<Scope, number> = { head: 30, stage: 5, all: 5 };

const readSettings = (): Settings => ({ scope: valueOf("scope") as Scope, epochs: Number(valueOf("epochs")) });

showCards(store, "", (item) => new PictureCard(item));
const panel = new Panel<PictureClassifier>(store, {
  prefix: "",
  fileName: "classifier.safetensors",
  series: [{ label: "Training loss", colour: "accent" }],
  exampleIds: ({ pictureIds }) => pictureIds,
  open: async (file) => ({ ...(await worker.openPictureClassifier(file, placement(), showStatus)), losses: [] }),
});

function plan(): Course<PictureClassifier> {
  const all = classesToLearn(store);
  const classes = all.map(({ name }) => name);
  const examples = all.flatMap((item, label) => item.examples.map(({ blob }) => ({ blob, label })));
  const pictureIds = all.map((item) => item.examples.map(({ id }) => id));
  const lesson = { classes, examples, ...readSettings() };
  return async (from, onLoss, curves) => {
    const file = await worker.trainOnPictures(lesson, from, placement(), onLoss, showStatus);
    return { file, classes, pictureIds, losses: curves()[0] };
  };
}

async function guess(name: string, blob: Blob): Promise<void> {
  const classifier = panel.inUse();
  const chances = await worker.classifyPicture(classifier, blob, placement(), showStatus);
  const parts = [thumbnail(blob, name), verdict(classifier.classes, chances)];
  panel.addGuesses(classifier, element("li", { className: "guess" }, ...parts));
}

function tryFiles(picked: Picked[]): Promise<void> {
  return panel.trial(async () => {
    let done = 0;
    for await (const { file, blob } of readPictures(picked)) {
      showStatus(`Looking at picture ${done + 1} of ${picked.length}…`, done / picked.length);
      await guess(file.name, blob);
      done++;
    }
  });
}

byId("scope").oninput = () => (byId<HTMLInputElement>("epochs").valueAsNumber = USUAL_EPOCHS[readSettings().scope]);
byId("add-folders").onclick = () => pickFiles({ folder: true }, addFolders);
byId("try-files").onclick = () => pickFiles({ accept: "image/*" }, tryFiles);
byId("try-camera").onclick = () =>
  openCamera("Try a picture", (blob) => panel.trial(() => guess("Camera picture", blob)), true);
acceptDrops(byId("trial"), (picked) =>
  picked[0].file.name.endsWith(".safetensors") ? panel.load(picked) : tryFiles(picked),
);

export const pictures: Side = { store, prefix: "", readSettings, train: () => teach(panel, store.noun, plan) };
