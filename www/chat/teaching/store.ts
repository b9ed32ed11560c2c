// The examples and the adapters, kept in the browser and shared by its tabs.
//
//   example/ID      an Example. All models share them.
//   adapter/MODEL   the Taught of the model with that id
//   settings        whether answers use the adapter
import { Database, type Entry } from "../../shared/database.js";
import { type Example, isExample } from "../examples/example.js";

export type Curve = [step: number, loss: number][];

/** An adapter, and how it came about. */
export interface Taught {
  /** New for each change of the weights. */
  id: string;
  model: { id: string; name: string };
  /** As it is downloaded. */
  file: Blob;
  /** Of the teachings in this browser. */
  steps: number;
  losses: Curve;
  /** The digests of the examples in those teachings. */
  learnt: string[];
  /** The name of the file that it began as. */
  openedFrom?: string;
}

export const database = new Database("rlx-chat-teaching", 1);

function isTaught(value: unknown): value is Taught {
  const { id, model, file, steps, losses, learnt } = Object(value) as Taught;
  return (
    [id, model?.id, model?.name].every((text) => typeof text === "string") &&
    file instanceof Blob &&
    Number.isInteger(steps) &&
    Array.isArray(learnt) &&
    Array.isArray(losses) &&
    losses.every(Array.isArray)
  );
}

/** Oldest first. */
export const allExamples = () => database.read("example/").filter(isExample);

export function saveExamples(added: Example[], removed: Example[] = []): Promise<void> {
  const removals = removed.map(({ id }): Entry => [`example/${id}`, undefined]);
  return database.write([...removals, ...added.map((example): Entry => [`example/${example.id}`, example])]);
}

export const correctionOf = (exchangeKey: string) => allExamples().find(({ corrects }) => corrects === exchangeKey);

export const allAdapters = () => database.read("adapter/").filter(isTaught);
export const adapterOf = (modelId: string | undefined) => allAdapters().find(({ model }) => model.id === modelId);
export const isUnsaved = ({ model }: Taught) => database.failedToStore(`adapter/${model.id}`);

/** Undefined deletes it. */
export const saveAdapter = (modelId: string, taught: Taught | undefined) =>
  database.write([[`adapter/${modelId}`, taught]]);

export const isAdapterOn = () => Object(database.read("settings")[0]).isAdapterOn !== false;

export async function switchAdapter(isOn: boolean): Promise<void> {
  if (isOn !== isAdapterOn()) await database.write([["settings", { isAdapterOn: isOn }]]);
}

/** Records that this page cannot read. They are left as they are. */
export const countDamaged = () =>
  database.read("example/").length - allExamples().length + database.read("adapter/").length - allAdapters().length;
