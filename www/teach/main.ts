import { showBackendMenu } from "../shared/backends.js";
import { byId, onSubmit, valueOf } from "../shared/dom.js";
import { acceptDrops, pickFiles } from "../shared/files.js";
import { placement } from "../shared/hub.js";
import { job, showStatus, start } from "../shared/job.js";
import { offerRecovery, withdraw } from "../shared/notices.js";
import { Refusal } from "../shared/remote.js";
import { addFolders } from "./adding.js";
import { addClassToName, showClasses } from "./classes.js";
import {
  chart,
  discardClassifier,
  downloadWeights,
  keep,
  loadWeights,
  showClassifier,
  showLosses,
  tryCamera,
  tryFiles,
  worker,
} from "./classifier.js";
import { onChange, openDatabase } from "./database.js";
import { type Settings, addClass, allClasses, saveSettings, savedSettings } from "./store.js";
import type { Checkpoint, Lesson, Scope } from "./training.js";

const USUAL_EPOCHS: Record<Scope, number> = { head: 30, stage: 5, all: 5 };

/** One training, which may go on across a lost device. */
interface Run {
  lesson: Lesson;
  pictureIds: string[][];
  /** By step. */
  losses: Map<number, number>;
  checkpoint?: Checkpoint;
}

const readSettings = (): Settings => ({ scope: valueOf("scope") as Scope, epochs: Number(valueOf("epochs")) });

/** Refuses, saying what to change, when there is nothing to learn from. */
function newRun(): Run {
  const all = allClasses();
  const classes = all.map(({ name }) => name.trim());
  if (all.length < 2) throw new Refusal("A classifier needs at least two classes.");
  all.forEach(({ pictures }, i) => {
    if (!classes[i]) throw new Refusal("Give every class a name.");
    if (classes.indexOf(classes[i]) < i) throw new Refusal(`Two classes are named “${classes[i]}”. Rename one.`);
    if (!pictures.length) throw new Refusal(`“${classes[i]}” has no pictures. Add some, or delete the class.`);
  });
  const examples = all.flatMap(({ pictures }, label) => pictures.map(({ blob }) => ({ blob, label })));
  const pictureIds = all.map(({ pictures }) => pictures.map(({ id }) => id));
  return { lesson: { classes, examples, ...readSettings() }, pictureIds, losses: new Map() };
}

async function train({ lesson, pictureIds, losses, checkpoint }: Run): Promise<void> {
  withdraw("offer");
  let isCharted = false;
  const onLoss = (step: number, steps: number, loss: number) => {
    if (!isCharted) {
      chart.reset(steps);
      for (const point of losses) chart.add(0, ...point);
      isCharted = true;
    }
    losses.set(step, loss);
    chart.add(0, step, loss);
  };
  try {
    const file = await worker.train(lesson, checkpoint, placement(), onLoss, showStatus);
    await keep({ file, classes: lesson.classes, pictureIds, losses: [...losses].sort(([a], [b]) => a - b) }, "Trained");
  } finally {
    // An unfinished run leaves the earlier classifier in use, so the chart goes back to that one's.
    showLosses();
  }
}

/** Begins a run, or goes on with one after a lost device. */
function teach(run?: Run): Promise<void> {
  const offerToResume = async () => {
    const checkpoint = await worker.lastCheckpoint();
    const epoch = checkpoint?.epoch;
    const kept = epoch ? `The last checkpoint is from the end of epoch ${epoch}.` : "Your pictures are kept.";
    offerRecovery(kept, epoch ? `Continue from epoch ${epoch}` : "Try again", () => teach({ ...run!, checkpoint }));
  };
  return job(() => train((run ??= newRun())), offerToResume);
}

onSubmit("form", teach);
byId("scope").oninput = () => (byId<HTMLInputElement>("epochs").valueAsNumber = USUAL_EPOCHS[readSettings().scope]);
byId("form").onchange = () => byId<HTMLFormElement>("form").checkValidity() && saveSettings(readSettings());
byId("add-class").onclick = addClassToName;
byId("add-folders").onclick = () => pickFiles({ folder: true }, addFolders);
byId("try-files").onclick = () => pickFiles({ accept: "image/*" }, tryFiles);
byId("try-camera").onclick = tryCamera;
acceptDrops(byId("trial"), (picked) => (picked[0].file.name.endsWith(".safetensors") ? loadWeights : tryFiles)(picked));
byId("download").onclick = downloadWeights;
byId("load").onclick = () => pickFiles({ accept: ".safetensors", single: true }, loadWeights);
byId("delete").onclick = discardClassifier;

onChange(() => {
  showClasses();
  showClassifier();
});
await openDatabase();
while (allClasses().length < 2) addClass();
for (const [id, value] of Object.entries(savedSettings() ?? {})) byId<HTMLInputElement>(id).value = String(value);

await start(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Ready.");
});
