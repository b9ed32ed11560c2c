// What survives a reload: a record for each class and picture, one for the classifier and one for the settings.
import { promisifyRequest } from "idb-keyval";
import { type Entry, failedToStore, read, write } from "./database.js";
import type { Scope } from "./training.js";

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
  /** What it learned each class from. Not known for one from a file, or from version 1. */
  pictureIds?: string[][];
}
export interface Settings {
  scope: Scope;
  epochs: number;
}
export type FilledClass = Class & { pictures: Picture[] };

let lastTime = 0;
/** Ids sort by age, which keeps things in the order they were added. */
function newId(): string {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${Math.random().toString(36).slice(2, 8)}`;
}

const classEntry = ({ id, name }: Class): Entry => [`class/${id}`, { id, name }];
const pictureRemoval = ({ id }: Picture): Entry => [`picture/${id}`, undefined];

export function allClasses(): FilledClass[] {
  const classes = new Map<string, FilledClass>(
    read<Class>("class/").map((item) => [item.id, { ...item, pictures: [] }]),
  );
  for (const picture of read<Picture>("picture/")) {
    const id = picture.classId;
    // Version 1 can hold pictures whose class is gone.
    if (!classes.has(id)) classes.set(id, { id, name: "Recovered pictures", pictures: [] });
    classes.get(id)!.pictures.push(picture);
  }
  return [...classes.values()];
}

export const picturesOf = (item: Class) => read<Picture>("picture/").filter(({ classId }) => classId === item.id);

export const classNamed = (name: string) => allClasses().find((item) => item.name.trim() === name.trim());

export const saveClass = (item: Class) => write([classEntry(item)]);

export function addClass(name?: string): Class {
  let number = allClasses().length + 1;
  while (classNamed(`Class ${number}`)) number++;
  const item = { id: newId(), name: name ?? `Class ${number}` };
  void saveClass(item);
  return item;
}

/** With all its pictures, even those that another tab has only just added. */
export function deleteClass(item: Class): Promise<void> {
  return write([[`class/${item.id}`, undefined], ...picturesOf(item).map(pictureRemoval)], async (table) => {
    const pictures = await promisifyRequest<Picture[]>(table.getAll(IDBKeyRange.bound("picture/", "picture/\uffff")));
    return pictures.filter(({ classId }) => classId === item.id).map(pictureRemoval);
  });
}

/** If another tab has just deleted the class, it comes back. */
export function addPicture(owner: Class, name: string, blob: Blob): Promise<void> {
  const picture: Picture = { id: newId(), classId: owner.id, name, blob };
  return write([[`picture/${picture.id}`, picture]], async (table) => {
    const hasClass = await promisifyRequest(table.count(`class/${owner.id}`));
    return hasClass ? [] : [classEntry(owner)];
  });
}

export const deletePicture = (picture: Picture) => write([pictureRemoval(picture)]);

export const currentClassifier = () => read<Classifier>("classifier").at(0);
export const isClassifierUnsaved = () => failedToStore("classifier");
export const saveClassifier = (classifier: Classifier) => write([["classifier", classifier]]);
export const deleteClassifier = () => write([["classifier", undefined]]);

export const savedSettings = () => read<Settings>("settings").at(0);
export const saveSettings = (settings: Settings) => write([["settings", settings]]);
