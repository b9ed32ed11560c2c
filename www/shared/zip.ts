// A model's files as one zip file, and back.
import { unzipSync, zipSync } from "fflate";
import type { Files } from "rlx";
import { megabytes } from "./numbers.js";

export const LARGEST = 1e9;

/** Not compressed: weights hardly shrink, and trying takes seconds. */
export const zip = (files: Files) => new Blob([zipSync(files, { level: 0 })], { type: "application/zip" });

/** The files beside the one named `config`, which is in a folder if the user has unpacked the zip and made another. */
export async function unzip(file: Blob, config: string, holding: string): Promise<Files> {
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
  const configs = Object.keys(files).filter((name) => name.split("/").at(-1) === config);
  if (!configs.length) throw new Error(`it has no ${config}, so it does not hold ${holding}`);
  const folder = configs.sort((a, b) => a.length - b.length)[0].slice(0, -config.length);
  const inside = Object.entries(files).filter(([name]) => name.startsWith(folder) && !name.endsWith("/"));
  return Object.fromEntries(inside.map(([name, contents]) => [name.slice(folder.length), contents]));
}
