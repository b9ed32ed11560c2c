// Reading and replacing whole folders of build output.
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** The relative paths of the files under a folder. */
export function listFiles(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true })
    .filter((name) => statSync(join(folder, name), { throwIfNoEntry: false })?.isFile())
    .map((name) => name.replaceAll("\\", "/"));
}

export const readFiles = (folder) => new Map(listFiles(folder).map((name) => [name, readFileSync(join(folder, name))]));

/**
 * Writes `files`, a Map of relative path to contents, and removes the others for which `isStale` holds.
 * Each file is swapped in whole, so a server on the folder never finds one missing or half written.
 */
export function publish(folder, files, isStale = () => true) {
  for (const [name, contents] of files) {
    const file = join(folder, name);
    if (existsSync(file) && readFileSync(file).equals(Buffer.from(contents))) continue;
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.${process.pid}`, contents);
    renameSync(`${file}.${process.pid}`, file);
  }
  for (const name of listFiles(folder))
    if (!files.has(name) && isStale(name)) rmSync(join(folder, name), { force: true });
}
