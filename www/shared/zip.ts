// A model's files as one zip file, and back.
import { unzipSync, zipSync } from "fflate";
import type { Files } from "rlx";
import { megabytes } from "../../shared/numbers.js";

const LARGEST = 1e9;

/** Not compressed: weights hardly shrink, and trying takes seconds. */
export const zip = (files: Files) => new Blob([zipSync(files, { level: 0 })], { type: "application/zip" });

/** The files beside config.json, which is in a folder if the user has unpacked the download and zipped it again. */
export async function unzip(file: Blob): Promise<Files> {
  const tooLarge = new Error(`it holds over ${megabytes(LARGEST)}`);
  if (file.size > LARGEST) throw tooLarge;
  const bytes = new Uint8Array(await file.arrayBuffer());
  let size = 0;
  let files: Files;
  try {
    files = unzipSync(bytes, { filter: ({ originalSize }) => (size += originalSize) <= LARGEST });
  } catch (cause) {
    throw new Error("it is not a zip file, or not a whole one", { cause });
  }
  if (size > LARGEST) throw tooLarge;
  const configs = Object.keys(files).filter((name) => /(^|\/)config\.json$/.test(name));
  if (!configs.length) throw new Error("it has no config.json, so it does not hold a model");
  const folder = configs.sort((a, b) => a.length - b.length)[0].slice(0, -"config.json".length);
  const inside = Object.entries(files).filter(([name]) => name.startsWith(folder) && !name.endsWith("/"));
  return Object.fromEntries(inside.map(([name, contents]) => [name.slice(folder.length), contents]));
}
