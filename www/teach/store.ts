// What survives a reload: a record for each class and example, one for the classifier and one for the settings.
// Pictures and texts each have a store, in a database of its own.
import { promisifyRequest } from "idb-keyval";
import type { Database, Entry } from "../shared/database.js";
import { newId } from "../shared/ids.js";

export interface Class {
  id: string;
  name: string;
}
export interface Example {
  id: string;
  classId: string;
}
export type FilledClass<E = Example> = Class & { examples: E[] };

export type Curve = [step: number, loss: number][];
export interface Classifier {
  classes: string[];
  /** As it is downloaded. */
  file: Blob;
  losses: Curve;
  heldOutLosses?: Curve;
}

const classEntry = ({ id, name }: Class): Entry => [`class/${id}`, { id, name }];

export class Store<E extends Example = Example, C extends Classifier = Classifier, Settings = unknown> {
  constructor(
    readonly database: Database,
    /** What an example is called, in messages and in its record's key. */
    readonly noun: "picture" | "text",
  ) {}

  allExamples(): E[] {
    return this.database.read<E>(`${this.noun}/`);
  }

  allClasses(): FilledClass<E>[] {
    const classes = new Map<string, FilledClass<E>>(
      this.database.read<Class>("class/").map((item) => [item.id, { ...item, examples: [] }]),
    );
    for (const example of this.allExamples()) {
      const id = example.classId;
      // Version 1 of the pictures can hold some whose class is gone.
      if (!classes.has(id)) classes.set(id, { id, name: `Recovered ${this.noun}s`, examples: [] });
      classes.get(id)!.examples.push(example);
    }
    return [...classes.values()];
  }

  examplesOf(item: Class): E[] {
    return this.allExamples().filter(({ classId }) => classId === item.id);
  }

  classNamed(name: string): Class | undefined {
    return this.allClasses().find((item) => item.name.trim() === name.trim());
  }

  saveClass(item: Class): Promise<void> {
    return this.database.write([classEntry(item)]);
  }

  addClass(name?: string): Class {
    let number = this.allClasses().length + 1;
    while (this.classNamed(`Class ${number}`)) number++;
    const item = { id: newId(), name: name ?? `Class ${number}` };
    void this.saveClass(item);
    return item;
  }

  /** A classifier needs two classes, so the page begins with that many. */
  addPlaceholders(): void {
    while (this.allClasses().length < 2) this.addClass();
  }

  /** The empty classes that the page began with make way for those from files. */
  async deletePlaceholders(): Promise<void> {
    const classes = this.allClasses();
    const placeholders = classes.filter(({ name, examples }) => /^Class \d+$/.test(name) && !examples.length);
    if (placeholders.length < classes.length) await this.deleteClasses(placeholders);
  }

  /** With all their examples, even those that another tab has only just added. */
  async deleteClasses(items: Class[]): Promise<void> {
    if (!items.length) return;
    const ids = new Set(items.map(({ id }) => id));
    const removals = (examples: E[]) => this.#removals(examples.filter(({ classId }) => ids.has(classId)));
    const classRemovals = items.map(({ id }): Entry => [`class/${id}`, undefined]);
    const everyExample = IDBKeyRange.bound(`${this.noun}/`, `${this.noun}/\uffff`);
    await this.database.write([...classRemovals, ...removals(this.allExamples())], async (table) =>
      removals(await promisifyRequest<E[]>(table.getAll(everyExample))),
    );
  }

  /**
   * `owners` are the examples' classes, and `added` those of them that are new. If another tab has just deleted one,
   * it comes back.
   */
  addExamples(examples: E[], owners: Class[], added: Class[] = []): Promise<void> {
    const entries = examples.map((example): Entry => [`${this.noun}/${example.id}`, example]);
    return this.database.write([...added.map(classEntry), ...entries], async (table) => {
      const earlier = owners.filter((owner) => !added.includes(owner));
      const counts = await Promise.all(earlier.map(({ id }) => promisifyRequest(table.count(`class/${id}`))));
      return earlier.filter((_, i) => !counts[i]).map(classEntry);
    });
  }

  deleteExamples(examples: E[]): Promise<void> {
    return this.database.write(this.#removals(examples));
  }

  #removals(examples: E[]): Entry[] {
    return examples.map(({ id }) => [`${this.noun}/${id}`, undefined]);
  }

  get classifier(): C | undefined {
    return this.database.read<C>("classifier").at(0);
  }

  get isClassifierUnsaved(): boolean {
    return this.database.failedToStore("classifier");
  }

  /** Undefined deletes it. */
  saveClassifier(classifier: C | undefined): Promise<void> {
    return this.database.write([["classifier", classifier]]);
  }

  get settings(): Settings | undefined {
    return this.database.read<Settings>("settings").at(0);
  }

  saveSettings(settings: Settings): Promise<void> {
    return this.database.write([["settings", settings]]);
  }
}
