import type { Backend, VisionInfo, VisionSlug } from "rlx";
import { NAMES, chosenBackends, showBackendChoices } from "../shared/backends.js";
import { connect } from "../shared/connection.js";
import { bar, byId, element, onSubmit, valueOf } from "../shared/dom.js";
import { job, showStatus, start } from "../shared/job.js";
import { offerRecovery, showError } from "../shared/notices.js";
import { argmax, count, duration, figure, percent } from "../shared/numbers.js";
import { isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { Pad, digitCanvas } from "./pad.js";
import { Results } from "./results.js";
import type { Api, Checkpoint, Figures, Settings, Trained } from "./worker.js";

const TRAINING_DIGITS = 60_000;
const SHOWN_DIGITS = 24;

/** The weights that read drawn digits. */
let trained: Trained | undefined;
const worker = connect<Api>("benchmark", (): unknown => trained && worker.readWith(trained));
const pad = new Pad(byId("pad"), (digit) => {
  readDigit(digit).catch((error: unknown) => isAbort(error) || showError(messageOf(error)));
});
let models: VisionInfo[] = [];

function log(text: string): void {
  const box = byId("log");
  box.append(`${new Date().toLocaleTimeString("en-GB")}  ${text}\n`);
  box.scrollTop = box.scrollHeight;
}

function readSettings(): Settings {
  const [steps, batch, tests] = ["steps", "batch", "tests"].map((id) => Number(valueOf(id)));
  return { slug: valueOf("model") as VisionSlug, data: valueOf("data") as Settings["data"], steps, batch, tests };
}

function describe({ slug, data, steps, batch }: Settings): string {
  const { inputDims, paramFlatLen } = models.find((info) => info.slug === slug)!;
  const model = `${slug} has ${count(paramFlatLen, "weight")} and learns with Adam at 0.003`;
  if (data === "synthetic") return `${model}, on the same batch at every step. There is no test set.`;
  const padded = inputDims[0] === 3 ? " The digits are padded to 32×32 and repeated over three channels." : "";
  const epochs = Number(((steps * batch) / TRAINING_DIGITS).toPrecision(2));
  return `${model}, for ${count(epochs, "epoch")} of MNIST.${padded}`;
}

async function readDigit(digit: Uint8Array | undefined): Promise<void> {
  const ticket = ++latestDrawing;
  const odds = digit && (await worker.read(digit));
  if (ticket !== latestDrawing) return;
  const bars = (odds ?? new Array<number>(10).fill(0)).map((chance, i) => bar(String(i), chance, percent(chance)));
  byId("odds").replaceChildren(...bars);
  byId("reading").textContent = odds ? `The network reads ${argmax(odds)}.` : "Draw a digit, or pick a test digit.";
}
let latestDrawing = 0;

async function showDigits(backend: Backend): Promise<void> {
  const buttons = (await worker.testDigits(SHOWN_DIGITS)).map(({ pixels, label, guess }) => {
    const wrong = guess !== label;
    const properties = { className: wrong ? "bad" : "", onclick: () => pad.show(pixels) };
    const caption = element("span", {}, wrong ? `${guess} ≠ ${label}` : String(guess));
    return element(
      "button",
      { ...properties, "aria-label": `A ${label}, read as ${guess}` },
      digitCanvas(pixels),
      caption,
    );
  });
  byId("digits").replaceChildren(...buttons);
  byId("digits-note").textContent = `As read with the weights trained on ${NAMES[backend]}. Mistakes are in red.`;
  byId("trained").hidden = false;
  pad.show();
}

function summarise({ step, timedSteps, trainingMs, loss, accuracy }: Figures, { tests }: Settings): string {
  const timed = timedSteps ? `${timedSteps.toLocaleString("en")} timed, in ${duration(trainingMs)}` : "none timed";
  const tested = accuracy === undefined ? "" : `, ${percent(accuracy, 2)} of ${tests} test digits right`;
  return `${count(step, "step")} (${timed}), loss ${figure(loss!)}${tested}`;
}

/** `place` maps this backend's progress to the whole run's. */
async function measure(
  backend: Backend,
  results: Results,
  from: Checkpoint | undefined,
  place: (share: number) => number,
): Promise<void> {
  const name = NAMES[backend];
  const { settings } = results;
  const training = settings.data === "mnist" ? 0.9 : 1;
  showStatus(`${name}: compiling…`, place(0));
  const report = (figures: Figures) => {
    results.record(backend, figures);
    showStatus(`${name}: step ${figures.step} of ${settings.steps}`, place((training * figures.step) / settings.steps));
  };
  const testing = (text: string, share: number) =>
    showStatus(`${name}: ${text}…`, place(training + (1 - training) * share));
  const outcome = await worker.measure(backend, from, report, testing);
  results.record(backend, outcome.figures);
  log(`${name}: ${summarise(outcome.figures, settings)}`);
  if (!outcome.trained) return;
  trained = outcome.trained;
  await worker.readWith(trained);
  await showDigits(backend);
}

async function offerToResume(backend: Backend, results: Results): Promise<void> {
  const checkpoint = await worker.lastCheckpoint();
  const step = checkpoint?.figures.step ?? 0;
  const kept = step
    ? `${NAMES[backend]}'s last checkpoint is from step ${step}.`
    : `${NAMES[backend]} had not begun to train.`;
  results.show();
  offerRecovery(kept, step ? `Continue from step ${step}` : "Try again", () =>
    job(async () => {
      log(`${NAMES[backend]}: going on from step ${step} with a new device`);
      results.forgetAfter(backend, step);
      await measureEach([backend], results, checkpoint);
    }),
  );
}

async function measureEach(backends: Backend[], results: Results, from?: Checkpoint): Promise<void> {
  showStatus("Loading the data…");
  await worker.prepare(results.settings, showStatus);
  const failed: string[] = [];
  const problems: string[] = [];
  for (const [i, backend] of backends.entries()) {
    try {
      await measure(backend, results, from, (share) => (i + share) / backends.length);
    } catch (error) {
      log(`${NAMES[backend]}: ${isAbort(error) ? "stopped" : messageOf(error)}`);
      if (isAbort(error)) {
        results.recordStop(backends.slice(i));
        throw error;
      }
      failed.push(NAMES[backend]);
      problems.push(`${NAMES[backend]}: ${messageOf(error)}`);
      results.recordFailure(backend, messageOf(error));
      if (isDeviceLost(error)) await offerToResume(backend, results);
    }
  }
  if (!results.isOnShow) throw new Error(problems.join("\n"));
  showStatus(failed.length ? `Finished, but ${failed.join(" and ")} failed.` : "Finished.", 1);
}

async function run(): Promise<void> {
  const backends = chosenBackends();
  const settings = readSettings();
  log(describe(settings));
  await measureEach(backends, new Results(settings, backends));
}

const showPlan = () => (byId("plan").textContent = describe(readSettings()));

onSubmit("form", () => job(run));
byId("clear").onclick = () => pad.show();

await start(async () => {
  const statuses = await worker.listBackends();
  models = await worker.listModels();
  showBackendChoices(statuses);
  for (const { backend, detail } of statuses) log(`${NAMES[backend]}: ${detail}`);
  const options = models.map(({ slug, title }) =>
    element("option", { value: slug, selected: slug === "mnist-cnn" }, title),
  );
  byId("model").append(...options);
  byId("form").oninput = showPlan;
  showPlan();
  showStatus("Ready.");
});
