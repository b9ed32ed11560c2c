// A live line chart that follows its box's width and the colour scheme.
import uPlot from "uplot";
import { figure } from "./numbers.js";

const HEIGHT = 200;
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
const colour = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

export interface Series {
  label: string;
  /** A colour of site.css, without the dashes. */
  colour: string;
}

export class Chart {
  readonly #plot: uPlot;
  #points: Map<number, number>[];
  #lastStep = 100;
  #scheduled = false;

  constructor(box: HTMLElement, series: Series[]) {
    this.#points = series.map(() => new Map());
    const axis: uPlot.Axis = {
      stroke: colour("muted"),
      grid: { stroke: colour("line"), width: 1 },
      ticks: { show: false },
      values: (_, ticks) => ticks.map((tick) => compact.format(tick)),
    };
    const lines = series.map(({ label, colour: name }): uPlot.Series => ({
      label,
      stroke: colour(name),
      width: 2,
      spanGaps: true,
      points: { show: (_, index) => this.#points[index - 1].size === 1, fill: colour(name) },
      value: (_, value) => (value === null ? "–" : figure(value)),
    }));
    const options: uPlot.Options = {
      width: box.clientWidth,
      height: HEIGHT,
      scales: {
        x: { time: false, range: () => [0, this.#lastStep] },
        y: { range: (_, _least, most) => [0, most ? most * 1.08 : 1] },
      },
      axes: [
        { ...axis, size: 28, incrs: WHOLE_STEPS },
        { ...axis, size: 44 },
      ],
      series: [{ label: "Step", value: (_, step) => step ?? "–" }, ...lines],
      legend: { markers: { width: 0, fill: (_, index) => `var(--${series[index - 1].colour})` } },
      cursor: { y: false, drag: { x: false, y: false } },
    };
    this.#plot = new uPlot(options, [[], ...series.map(() => [])], box);
    new ResizeObserver(() => this.#plot.setSize({ width: box.clientWidth, height: HEIGHT })).observe(box);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#plot.redraw());
  }

  reset(lastStep = 100): void {
    this.#lastStep = lastStep;
    this.#points = this.#points.map(() => new Map());
    this.#redraw();
  }

  add(series: number, step: number, value: number): void {
    if (Number.isFinite(value)) this.#points[series].set(step, value);
    this.#redraw();
  }

  /** For a run that goes back to a checkpoint. */
  forgetAfter(series: number, step: number): void {
    this.#points[series] = new Map([...this.#points[series]].filter(([at]) => at <= step));
    this.#redraw();
  }

  #redraw(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      const steps = [...new Set(this.#points.flatMap((points) => [...points.keys()]))].sort((a, b) => a - b);
      this.#plot.setData([steps, ...this.#points.map((points) => steps.map((step) => points.get(step) ?? null))]);
    });
  }
}
