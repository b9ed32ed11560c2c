// The classifier in use: what it knows, its chart, and trying, loading, downloading and deleting it.
import { Chart, type Series } from "../shared/chart.js";
import { bar, byId, element } from "../shared/dom.js";
import { type Picked, download, pickFiles } from "../shared/files.js";
import { job, showStatus } from "../shared/job.js";
import { DEVICE_LOST, showError } from "../shared/notices.js";
import { count, percent } from "../shared/numbers.js";
import { Refusal } from "../shared/remote.js";
import type { Handle } from "./loaded.js";
import type { Classifier, Example, Store } from "./store.js";

const SHOWN_CHANCES = 3;
const NAMED_CLASSES = 12;

/** What differs between pictures and texts. */
export interface PanelOptions<C> {
  /** Of the ids of its elements. */
  prefix: string;
  fileName: string;
  series: Series[];
  /** The ids of the examples that a classifier was given, by class, if they are known. */
  exampleIds(classifier: C): string[][] | undefined;
  /** Checks a user's file. */
  open(file: File): Promise<C>;
  onShow?(classifier: C | undefined): void;
}

function listOf(names: string[]): string {
  const others = names.length - NAMED_CLASSES;
  return new Intl.ListFormat("en").format(others > 1 ? [...names.slice(0, NAMED_CLASSES), `${others} more`] : names);
}

const isSame = (a: unknown, b: unknown) => JSON.stringify(a) === JSON.stringify(b);

/** The likeliest class, over bars for the likeliest few. `chances` are in the order of `classes`. */
export function verdict(classes: string[], chances: number[]): HTMLElement {
  const ranked = chances.map((chance, i) => ({ chance, label: classes[i] })).sort((a, b) => b.chance - a.chance);
  const bars = ranked.slice(0, SHOWN_CHANCES).map(({ label, chance }) => bar(label, chance, percent(chance)));
  return element("div", {}, element("h3", {}, ranked[0].label), element("div", { className: "bars" }, ...bars));
}

export class Panel<C extends Classifier> {
  readonly chart: Chart;
  readonly #invitation: string;
  #onShow: C | undefined;
  /** How many classifiers have been on show. */
  #serial = 0;

  constructor(
    private readonly store: Store<Example, C>,
    private readonly options: PanelOptions<C>,
  ) {
    this.chart = new Chart(this.#part("loss"), options.series);
    this.#invitation = this.#part("classifier").textContent;
    const accept = options.fileName.slice(options.fileName.lastIndexOf("."));
    this.#part("load").onclick = () => pickFiles({ accept, single: true }, (picked) => this.load(picked));
    this.#part("download").onclick = () => download(this.inUse().file, options.fileName);
    this.#part("delete").onclick = () => this.#discard();
    store.database.onChange(() => this.#show());
  }

  inUse(): Handle {
    if (!this.#onShow) throw new Refusal("Train or load a classifier first.");
    return { serial: this.#serial, file: this.#onShow.file, classes: this.#onShow.classes };
  }

  /** Puts a guess above the earlier ones, unless another tab has replaced the classifier that made it. */
  addGuesses({ serial }: Handle, ...guesses: HTMLElement[]): void {
    if (serial === this.#serial) this.#part("guesses").prepend(...guesses);
  }

  showLosses(): void {
    const { losses = [], heldOutLosses = [] } = this.#onShow ?? {};
    this.chart.reset(losses.at(-1)?.[0]);
    [losses, heldOutLosses].forEach((curve, series) => {
      for (const [step, loss] of curve) this.chart.add(series, step, loss);
    });
  }

  /** `done` says where it came from, as in "Trained". */
  async keep(classifier: C, done: string): Promise<void> {
    await this.store.saveClassifier(classifier);
    showStatus(this.store.isClassifierUnsaved ? `${done}, but not saved.` : `${done}.`, 1);
  }

  /** A job that uses the classifier. */
  trial(work: () => Promise<void>): Promise<void> {
    const again = { label: "Try again", run: () => this.trial(work) };
    const recover = () => showError(`${DEVICE_LOST} Your classifier is kept.`, again);
    return job(async () => {
      this.inUse();
      await work();
      showStatus("Ready.");
    }, recover);
  }

  load([{ file }]: Picked[]): Promise<void> {
    return job(async () => {
      const opened = await this.options.open(file);
      if (!this.#mayDiscard("Replace")) return showStatus(`${file.name} was not loaded.`);
      await this.keep(opened, `Loaded ${count(opened.classes.length, "class", "classes")} from ${file.name}`);
    });
  }

  #part(id: string): HTMLButtonElement {
    return byId(this.options.prefix + id);
  }

  #isOutdated(classifier: C): boolean {
    const now = this.store.allClasses();
    if (now.every(({ examples }) => !examples.length)) return false;
    const names = now.map(({ name }) => name.trim());
    const ids = now.map(({ examples }) => examples.map(({ id }) => id));
    return !isSame(names, classifier.classes) || !isSame(ids, this.options.exampleIds(classifier) ?? ids);
  }

  #show(): void {
    const { classifier, isClassifierUnsaved } = this.store;
    this.#part("outdated").hidden = !classifier || !this.#isOutdated(classifier);
    this.#part("unsaved").hidden = !classifier || !isClassifierUnsaved;
    if (classifier === this.#onShow) return;
    this.#onShow = classifier;
    this.#serial++;
    for (const id of ["try", "download", "delete"]) this.#part(id).disabled = !classifier;
    this.#part("classifier").textContent = classifier
      ? `This classifier knows ${listOf(classifier.classes)}.`
      : this.#invitation;
    this.#part("guesses").replaceChildren();
    this.showLosses();
    this.options.onShow?.(classifier);
  }

  /** Asks before the classifier in use is lost. */
  #mayDiscard(verb: string): boolean {
    const { classifier } = this.store;
    if (!classifier) return true;
    return confirm(
      `${verb} the classifier that knows ${listOf(classifier.classes)}? Unless you have downloaded its weights, they will be lost.`,
    );
  }

  #discard(): void {
    if (!this.#mayDiscard("Delete")) return;
    void this.store.saveClassifier(undefined);
    showStatus("Ready.");
    this.#part("load").focus();
  }
}
