// The page's side of a teaching: its progress, keeping what was learnt at Stop, and going on after a lost device.
import { byId, onSubmit } from "../../shared/dom.js";
import { job, showStatus } from "../../shared/job.js";
import { offerRecovery } from "../../shared/notices.js";
import { count } from "../../shared/numbers.js";
import { Refusal, isAbort } from "../../shared/remote.js";
import { finishingOnStop } from "../../shared/stop.js";
import { zip } from "../../shared/zip.js";
import { chosenId } from "../choice.js";
import { worker } from "../connection.js";
import { type Example, digestOf } from "../examples/example.js";
import { announce, load, onLost, showUnloaded } from "../loading.js";
import { compareOnExamples } from "./comparison.js";
import { KEPT, explained, reportMisfits } from "./failures.js";
import { addLiveLoss, beginLiveChart, endLiveChart, keep } from "./panel.js";
import { type Curve, type Taught, adapterOf, allExamples } from "./store.js";
import { timeLeft } from "./time-left.js";
import type { Snapshot } from "./training.js";

/** One teaching, with the examples and settings as they were when it began. */
interface Run {
  model: Taught["model"];
  examples: Example[];
  epochs: number | undefined;
  /** The adapter that it goes on from. */
  earlier: Taught | undefined;
  /** That adapter's, then its own. */
  losses: Curve;
  snapshot?: Snapshot;
  isStopped: boolean;
}

const afresh = byId<HTMLInputElement>("afresh");
const askBeforeLeaving = (event: Event) => event.preventDefault();

function chosenEpochs(): number | undefined {
  const field = byId<HTMLInputElement>("epochs");
  if (!field.validity.valid) throw new Refusal(`Epochs must be a whole number from 1 to ${field.max}, or empty.`);
  return field.value === "" ? undefined : field.valueAsNumber;
}

/** Gives none if the model cannot learn some of the examples. */
async function plan(): Promise<Run | undefined> {
  const examples = allExamples();
  if (examples.length === 0) throw new Refusal("Add an example first: write one, correct an answer, or drop a file.");
  const epochs = chosenEpochs();
  const model = await load();
  showStatus("Checking the examples…");
  const misfits = await worker.findMisfits(examples.map(({ messages }) => messages));
  if (misfits.length > 0) {
    reportMisfits(examples, misfits);
    showStatus("Nothing was taught.");
    return undefined;
  }
  const earlier = afresh.checked ? undefined : adapterOf(model.id);
  return { model, examples, epochs, earlier, losses: earlier?.losses ?? [], isStopped: false };
}

/** Leaves what was learnt in the run's snapshot. */
async function train(run: Run): Promise<void> {
  const { model, examples, epochs, earlier, snapshot } = run;
  const stepsBefore = earlier?.steps ?? 0;
  const firstStep = snapshot?.step ?? 0;
  const conversations = examples.map(({ messages }) => messages);
  const from = snapshot ? zip(snapshot.files) : earlier?.file;
  const lesson = { conversations, modelName: model.name, epochs, from, firstStep };
  const estimate = timeLeft();
  run.losses = run.losses.filter(([step]) => step <= stepsBefore + firstStep);
  run.isStopped = false;
  let share = 0;

  function onLoss(step: number, steps: number, loss: number): void {
    if (share === 0) beginLiveChart(run.losses, stepsBefore + steps);
    share = step / steps;
    run.losses.push([stepsBefore + step, loss]);
    addLiveLoss(stepsBefore + step, loss);
    if (!run.isStopped) showStatus(`Step ${step} of ${steps}, ${estimate(step, steps, performance.now())}…`, share);
  }

  function askToFinish(): void {
    run.isStopped = true;
    showStatus("Stopping after this step…", share);
    // The teaching's own call reports any failure.
    worker.halt().catch(() => {});
  }

  showStatus("Taking the first step…");
  addEventListener("beforeunload", askBeforeLeaving);
  try {
    const teach = () => worker.teach(lesson, onLoss, (latest) => (run.snapshot = latest));
    run.snapshot = await finishingOnStop(teach, askToFinish);
  } catch (error) {
    if (!isAbort(error) || !run.snapshot) throw explained(error);
  } finally {
    removeEventListener("beforeunload", askBeforeLeaving);
  }
}

/** Gives what to tell the user. */
async function keepLearnt({ model, examples, earlier, losses, snapshot }: Run): Promise<string> {
  const { files, step } = snapshot!;
  const steps = (earlier?.steps ?? 0) + step;
  const isSaved = await keep({
    model,
    file: zip(files),
    steps,
    losses: losses.filter(([at]) => at <= steps),
    learnt: [...new Set([...(earlier?.learnt ?? []), ...examples.map(digestOf)])],
    ...(earlier?.openedFrom && { openedFrom: earlier.openedFrom }),
  });
  afresh.checked = false;
  const unsaved = isSaved ? "" : ", but not saved";
  if (step < snapshot!.steps) return `Stopped at step ${step} of ${snapshot!.steps}. What it learnt is kept${unsaved}.`;
  return `Taught in ${count(step, "step")}${unsaved}.`;
}

function teach(interrupted?: Run): Promise<void> {
  /** Until what it has learnt is kept. */
  let unfinished = interrupted;

  async function work(): Promise<void> {
    if (interrupted) {
      if (chosenId() !== interrupted.model.id) throw new Refusal("Another model is chosen now. Press Teach instead.");
      await load();
    }
    const run = (unfinished ??= await plan());
    if (!run) return;
    let outcome: string;
    try {
      await train(run);
      outcome = await keepLearnt(run);
    } finally {
      endLiveChart();
    }
    unfinished = undefined;
    announce(outcome);
    try {
      if (!run.isStopped) await compareOnExamples();
    } catch (error) {
      // "Stopped." would suggest that the teaching had not finished.
      if (!isAbort(error)) throw error;
    }
    showStatus(outcome, run.snapshot!.step / run.snapshot!.steps);
  }

  function offerToGoOn(): void {
    if (!unfinished) return onLost();
    const run = unfinished;
    showUnloaded();
    offerRecovery(KEPT, run.snapshot ? `Continue from step ${run.snapshot.step}` : "Teach again", () => teach(run));
  }

  return job(work, offerToGoOn);
}

export function watchTeaching(): void {
  onSubmit("teach-form", () => teach());
}
