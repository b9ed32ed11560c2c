// What survives a reload, in IndexedDB. A record for each class and picture lets two tabs work side by side.
import { createStore, delMany, entries, setMany } from "idb-keyval";
import { showNotice } from "../shared/notices.js";
import { messageOf } from "../shared/remote.js";
import type { Scope } from "./worker.js";

const VERSION = 1;

export interface Class {
  id: string;
  name: string;
}
export interface Picture {
  id: string;
  classId: string;
  name: string;
  blob: Blob;
}
export interface Classifier {
  classes: string[];
  /** The safetensors file, as it is downloaded. */
  file: Blob;
  /** [step, loss] */
  losses: [number, number][];
}
export interface Settings {
  scope: Scope;
  epochs: number;
}
interface Saved {
  classes: Class[];
  pictures: Picture[];
  classifier?: Classifier;
  settings?: Settings;
}

const database = createStore("rlx-teach", "records");
let writable = true;
let warned = false;

let lastTime = 0;
/** Ids sort by age, which keeps things in the order they were added. */
export function newId(): string {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${Math.random().toString(36).slice(2, 8)}`;
}

function warn(reason: string): void {
  if (!warned) showNotice("storage", `Your work is not being saved, so a reload will lose it: ${reason}`);
  warned = true;
}

export async function loadSaved(): Promise<Saved> {
  try {
    const records = new Map(await entries<string, unknown>(database));
    const version = records.get("version") ?? VERSION;
    if (version !== VERSION)
      throw new Error(`what is stored has version ${String(version)}, and this page reads ${VERSION}.`);
    const all = <T>(prefix: string) =>
      [...records].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value as T);
    return {
      classes: all<Class>("class/"),
      pictures: all<Picture>("picture/"),
      classifier: records.get("classifier") as Classifier | undefined,
      settings: records.get("settings") as Settings | undefined,
    };
  } catch (error) {
    // Records that this page cannot read are left as they are.
    writable = false;
    warn(messageOf(error));
    return { classes: [], pictures: [] };
  }
}

async function write(change: () => Promise<void>): Promise<void> {
  try {
    if (writable) await change();
    warned &&= !writable;
  } catch (error) {
    warn(messageOf(error) || "the browser's storage is full.");
  }
}

const save = (key: string, value: unknown) =>
  write(() =>
    setMany(
      [
        ["version", VERSION],
        [key, value],
      ],
      database,
    ),
  );

export const saveClass = (item: Class) => save(`class/${item.id}`, item);
export const savePicture = (item: Picture) => save(`picture/${item.id}`, item);
export const saveClassifier = (classifier: Classifier) => save("classifier", classifier);
export const saveSettings = (settings: Settings) => save("settings", settings);

export function forget(classes: Class[], pictures: Picture[]): Promise<void> {
  const keys = [...classes.map(({ id }) => `class/${id}`), ...pictures.map(({ id }) => `picture/${id}`)];
  return write(() => delMany(keys, database));
}
