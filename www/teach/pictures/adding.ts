// Adds the user's files to classes, leaving out the pictures that a class already has.
import type { Picked } from "../../shared/files.js";
import { job, showStatus } from "../../shared/job.js";
import { count } from "../../shared/numbers.js";
import { Refusal } from "../../shared/remote.js";
import type { Class } from "../store.js";
import { readPictures } from "./reading.js";
import { addPicture, store } from "./store.js";

async function hasPicture(owner: Class, blob: Blob): Promise<boolean> {
  const bytesOf = async (source: Blob) => new Uint8Array(await source.arrayBuffer());
  for (const picture of store.examplesOf(owner)) {
    if (picture.blob.size !== blob.size) continue;
    const [kept, added] = await Promise.all([bytesOf(picture.blob), bytesOf(blob)]);
    if (kept.every((byte, i) => byte === added[i])) return true;
  }
  return false;
}

async function addEach(picked: Picked[], classFor: (item: Picked) => Class): Promise<void> {
  let added = 0;
  let repeats = 0;
  for await (const item of readPictures(picked)) {
    const owner = classFor(item);
    if (await hasPicture(owner, item.blob)) {
      repeats++;
    } else {
      await addPicture(owner, item.file.name, item.blob);
      added++;
    }
    showStatus(`Adding pictures: ${added + repeats} of ${picked.length}`, (added + repeats) / picked.length);
  }
  const repeated = repeats ? ` ${count(repeats, "was", "were")} already there.` : "";
  showStatus(`Added ${count(added, "picture")}.${repeated}`);
}

export const addFiles = (picked: Picked[], owner: Class) => job(() => addEach(picked, () => owner));

/** Each picture joins the class named after the folder that holds it. */
export function addFolders(picked: Picked[]): Promise<void> {
  return job(async () => {
    if (picked.some(({ folders }) => !folders.length)) {
      throw new Refusal("Choose a folder with one folder for each class.");
    }
    try {
      await addEach(picked, ({ folders }) => store.classNamed(folders.at(-1)!) ?? store.addClass(folders.at(-1)));
    } finally {
      await store.deletePlaceholders();
    }
  });
}
