// One run's charts and table. They take the place of the last run's only once there is something to show.
import type { Backend } from "rlx";
import { BACKENDS, NAMES, seriesLabel } from "../shared/backends.js";
import { Chart } from "../shared/chart.js";
import { byId, element, resultRow } from "../shared/dom.js";
import { withdraw } from "../shared/notices.js";
import { count, difference, duration, figure, percent } from "../shared/numbers.js";
import type { Figures, Settings } from "./worker.js";

interface Row {
  figures?: Figures;
  /** How it ended, if it ended early. */
  note?: string;
  problem?: string;
}

const series = BACKENDS.map((backend) => ({ label: NAMES[backend], colour: backend }));
const lossChart = new Chart(byId("loss"), series);
const speedChart = new Chart(byId("speed"), series);
const table = byId<HTMLTableElement>("results");
let onShow: Results | undefined;

function describe({ slug, data, steps, batch, tests }: Settings): string {
  const training = `${count(steps, "step")} with a batch of ${batch}`;
  if (data === "synthetic") return `${slug} on one synthetic batch: ${training}.`;
  return `${slug} on MNIST: ${training}, then ${count(tests, "test digit")}.`;
}

function cellsOf(figures: Figures | undefined, batch: number): string[] {
  const shown = (value: number | undefined, format: (x: number) => string) =>
    value === undefined ? "–" : format(value);
  const rate = figures?.timedSteps ? (1000 * figures.timedSteps) / figures.trainingMs : undefined;
  return [
    shown(figures?.forwardMs, duration),
    shown(figures?.difference, difference),
    shown(figures?.loss, (loss) => `${figure(figures!.firstLoss!)} → ${figure(loss)}`),
    shown(rate, figure),
    shown(rate, (steps) => figure(steps * batch)),
    shown(figures?.accuracy, (accuracy) => percent(accuracy, 2)),
  ];
}

export class Results {
  readonly #rows: Map<Backend, Row>;

  constructor(
    readonly settings: Settings,
    backends: Backend[],
  ) {
    this.#rows = new Map(backends.map((backend) => [backend, {}]));
  }

  get isOnShow(): boolean {
    return onShow === this;
  }

  show(): void {
    if (!this.isOnShow) this.#replaceLastRun();
    const rows = [...this.#rows].map(([backend, { figures, note, problem }]) => {
      const remark = note !== undefined && element("span", { className: "muted note" }, note);
      const head = element("span", {}, seriesLabel(backend), remark);
      return resultRow(table, head, problem ? [] : cellsOf(figures, this.settings.batch), problem);
    });
    table.tBodies[0].replaceChildren(...rows);
  }

  record(backend: Backend, figures: Figures): void {
    this.#rows.set(backend, { figures });
    this.show();
    const { step, loss = NaN, samplesPerSec = NaN } = figures;
    lossChart.add(BACKENDS.indexOf(backend), step, loss);
    speedChart.add(BACKENDS.indexOf(backend), step, samplesPerSec);
  }

  recordFailure(backend: Backend, problem: string): void {
    this.#rows.set(backend, { problem });
    if (this.isOnShow || !onShow) this.show();
  }

  /** Marks the backends that had not finished. */
  recordStop(backends: Backend[]): void {
    for (const backend of backends) {
      const row = this.#rows.get(backend)!;
      row.note = row.figures ? `stopped at step ${row.figures.step}` : "not run";
    }
    if (this.isOnShow) this.show();
  }

  /** For a backend that goes back to a checkpoint. */
  forgetAfter(backend: Backend, step: number): void {
    for (const chart of [lossChart, speedChart]) chart.forgetAfter(BACKENDS.indexOf(backend), step);
  }

  #replaceLastRun(): void {
    // eslint-disable-next-line @typescript-eslint/no-this-alias -- the page has room for one run
    onShow = this;
    withdraw("offer");
    for (const chart of [lossChart, speedChart]) chart.reset(this.settings.steps);
    byId("about").textContent = describe(this.settings);
    byId("summary").hidden = false;
    byId("trained").hidden = true;
  }
}
