// Adds texts to classes, all or none, leaving out those that the page already has.
import { newId } from "../../shared/ids.js";
import { count, shorten } from "../../shared/numbers.js";
import { Refusal } from "../../shared/remote.js";
import type { Class } from "../store.js";
import { labelKey, textKey } from "./keys.js";
import { MOST_CLASSES, MOST_TEXTS } from "./limits.js";
import { type Text, store } from "./store.js";

export interface Offer {
  text: string;
  /** A class, or the name of one that is made if it is missing. */
  label: Class | string;
}
export interface Addition<O extends Offer = Offer> {
  texts: Text[];
  newClasses: Class[];
  /** How many their class already had. */
  repeats: number;
  /** Those that another class has. */
  clashes: { offer: O; owner: Class }[];
  /** It never fails. */
  saved: Promise<void>;
}

/** Numbers go in order, so that the label 0 is the model's first output. Words stay in the order they came. */
function missingClasses(offers: Offer[], present: Map<string, Class>): Class[] {
  const labels = offers.flatMap(({ label }) => (typeof label === "string" ? label : []));
  const names = [...new Set(labels)].filter((name) => !present.has(labelKey(name)));
  if (names.every((name) => Number.isFinite(Number(name)))) names.sort((a, b) => Number(a) - Number(b));
  return names.map((name) => ({ id: newId(), name }));
}

/** Refuses what would pass a limit. The texts are in the store when it returns. */
export function addTexts<O extends Offer>(offers: O[]): Addition<O> {
  const classes = store.allClasses();
  const classByKey = new Map<string, Class>(classes.map((item) => [labelKey(item.name), item]));
  const missing = missingClasses(offers, classByKey);
  for (const item of missing) classByKey.set(labelKey(item.name), item);
  const ownerByKey = new Map<string, Class>();
  for (const item of classes) for (const { text } of item.examples) ownerByKey.set(textKey(text), item);

  const texts: Text[] = [];
  const owners = new Set<Class>();
  const clashes = [];
  for (const offer of offers) {
    const { text, label } = offer;
    const wanted = typeof label === "string" ? classByKey.get(labelKey(label))! : label;
    const key = textKey(text);
    const owner = ownerByKey.get(key);
    if (owner && owner.id !== wanted.id) clashes.push({ offer, owner });
    if (owner) continue;
    ownerByKey.set(key, wanted);
    owners.add(wanted);
    texts.push({ id: newId(), classId: wanted.id, text });
  }

  const newClasses = missing.filter((item) => owners.has(item));
  const classCount = classes.filter(({ examples }) => examples.length).length + newClasses.length;
  if (newClasses.length && classCount > MOST_CLASSES) {
    throw new Refusal(`That would make ${count(classCount, "class", "classes")}, and the page takes ${MOST_CLASSES}.`);
  }
  if (ownerByKey.size > MOST_TEXTS) {
    const most = MOST_TEXTS.toLocaleString("en");
    throw new Refusal(`That would make ${count(ownerByKey.size, "text")}, and the page takes ${most}.`);
  }
  const saved = texts.length ? store.addExamples(texts, [...owners], newClasses) : Promise.resolve();
  return { texts, newClasses, repeats: offers.length - texts.length - clashes.length, clashes, saved };
}

/** Takes an addition back, but not a class that has gained other texts since. */
export async function undo({ texts, newClasses }: Addition): Promise<void> {
  await store.deleteExamples(texts);
  const emptied = store.allClasses().filter(({ examples }) => !examples.length);
  await store.deleteClasses(emptied.filter(({ id }) => newClasses.some((item) => item.id === id)));
}

export function summaryOf({ texts, repeats }: Addition, source?: string): string {
  const repeated = repeats ? ` ${count(repeats, "was", "were")} already there.` : "";
  return `Added ${count(texts.length, "text")}${source ? ` from ${source}` : ""}.${repeated}`;
}

export const clashOf = (text: string, owner: Class) => `“${shorten(text)}” is already in “${owner.name}”.`;

export const linesOf = (typed: string) =>
  typed
    .split("\n")
    .map((line) => line.trim())
    .filter(textKey);
