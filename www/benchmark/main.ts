import type { Backend, VisionInfo, VisionSlug } from "rlx";
import { BACKENDS, NAMES, chosenBackends, seriesLabel, showBackendChoices } from "../shared/backends.js";
import { Chart } from "../shared/chart.js";
import { bar, byId, element, resultRow, valueOf } from "../shared/dom.js";
import { argmax, count, difference, duration, figure, percent } from "../shared/numbers.js";
import { connect, job, offerRecovery, onSubmit, showError, showStatus } from "../shared/page.js";
import { isAbort, isDeviceLost, messageOf, proxy } from "../shared/remote.js";
import { Pad, digitCanvas } from "./pad.js";
import type { Api, Figures, Settings } from "./worker.js";

const TRAINING_DIGITS = 60_000;
const SHOWN_DIGITS = 24;

const worker = connect<Api>("benchmark");
const series = BACKENDS.map((backend) => ({ label: NAMES[backend], colour: backend }));
const [lossChart, speedChart] = ["loss", "speed"].map((id) => new Chart(byId(id), series));
const table = byId<HTMLTableElement>("results");
const rows = new Map<Backend, HTMLElement>();
const pad = new Pad(byId("pad"), (digit) => void readDigit(digit).catch((error) => showError(messageOf(error))));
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

function showRow(backend: Backend, { batch }: Settings, figures?: Figures, problem?: string): void {
  const shown = (value: number | undefined, format: (x: number) => string) =>
    value === undefined ? "–" : format(value);
  const rate = figures?.timedSteps ? (1000 * figures.timedSteps) / figures.trainingMs : undefined;
  const cells = [
    shown(figures?.forwardMs, duration),
    shown(figures?.difference, difference),
    shown(figures?.loss, (loss) => `${figure(figures!.firstLoss!)} → ${figure(loss)}`),
    shown(rate, figure),
    shown(rate, (steps) => figure(steps * batch)),
    shown(figures?.accuracy, (accuracy) => percent(accuracy, 2)),
  ];
  rows.set(backend, resultRow(table, seriesLabel(backend), problem ? [] : cells, problem));
  table.tBodies[0].replaceChildren(...rows.values());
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

/** `place` maps this backend's progress to the whole run's. */
async function measure(backend: Backend, settings: Settings, place: (share: number) => number): Promise<void> {
  const [name, line] = [NAMES[backend], BACKENDS.indexOf(backend)];
  const training = settings.data === "mnist" ? 0.9 : 1;
  showStatus(`${name}: compiling…`, place(0));
  const report = (figures: Figures) => {
    const { step, loss = NaN, samplesPerSec = NaN } = figures;
    lossChart.add(line, step, loss);
    speedChart.add(line, step, samplesPerSec);
    showRow(backend, settings, figures);
    showStatus(`${name}: step ${step} of ${settings.steps}`, place((training * step) / settings.steps));
  };
  const testing = (text: string, share: number) =>
    showStatus(`${name}: ${text}…`, place(training + (1 - training) * share));
  const figures = await worker.measure(backend, proxy(report), proxy(testing));
  showRow(backend, settings, figures);
  const tested =
    figures.accuracy === undefined ? "" : `, ${percent(figures.accuracy, 2)} of ${settings.tests} test digits right`;
  const trained = `${count(figures.step, "step")} in ${duration(figures.trainingMs)}`;
  log(`${name}: ${trained}, loss ${figure(figures.loss!)}${tested}`);
  if (figures.accuracy !== undefined) await showDigits(backend);
}

async function offerToResume(backend: Backend, settings: Settings): Promise<void> {
  const step = await worker.checkpointStep(backend);
  const kept = step
    ? `${NAMES[backend]}'s last checkpoint is from step ${step}.`
    : `${NAMES[backend]} had not begun to train.`;
  offerRecovery(kept, step ? `Continue from step ${step}` : "Try again", () =>
    job(async () => {
      log(`${NAMES[backend]}: going on from step ${step} with a new device`);
      for (const chart of [lossChart, speedChart]) chart.forgetAfter(BACKENDS.indexOf(backend), step);
      await worker.resume();
      await measureEach([backend], settings);
    }),
  );
}

async function measureEach(backends: Backend[], settings: Settings): Promise<void> {
  const failed = [];
  for (const [i, backend] of backends.entries()) {
    try {
      await measure(backend, settings, (share) => (i + share) / backends.length);
    } catch (error) {
      log(`${NAMES[backend]}: ${isAbort(error) ? "stopped" : messageOf(error)}`);
      if (isAbort(error)) throw error;
      failed.push(NAMES[backend]);
      showRow(backend, settings, undefined, messageOf(error));
      if (isDeviceLost(error)) await offerToResume(backend, settings);
    }
  }
  showStatus(failed.length ? `Finished, but ${failed.join(" and ")} failed.` : "Finished.", 1);
}

async function run(): Promise<void> {
  const [settings, backends] = [readSettings(), chosenBackends()];
  for (const chart of [lossChart, speedChart]) chart.reset(settings.steps);
  rows.clear();
  for (const backend of backends) showRow(backend, settings);
  byId("summary").hidden = false;
  byId("trained").hidden = true;
  log(describe(settings));
  showStatus("Loading the data…");
  await worker.prepare(settings);
  await measureEach(backends, settings);
}

const showPlan = () => (byId("plan").textContent = describe(readSettings()));

onSubmit("form", () => job(run));
byId("form").oninput = showPlan;
byId("stop").onclick = () => worker.stop();
byId("clear").onclick = () => pad.show();

await job(async () => {
  const statuses = await worker.listBackends();
  showBackendChoices(statuses);
  for (const { backend, detail } of statuses) log(`${NAMES[backend]}: ${detail}`);
  models = await worker.listModels();
  const options = models.map(({ slug, title }) =>
    element("option", { value: slug, selected: slug === "mnist-cnn" }, title),
  );
  byId("model").append(...options);
  showPlan();
  showStatus("Ready.");
});
