// A model's id says which model an adapter belongs to.
import { hashOf } from "./hash.js";

const SAMPLES = 64;
const SAMPLE_BYTES = 1024;

/** The hub ignores the case of a repository's name. */
export const idOnHub = (repository: string, file?: string) =>
  `hub:${repository.toLowerCase()}${file ? `:${file}` : ""}`;

/** Of samples from the whole length of the file. */
async function fingerprint(file: Blob): Promise<string> {
  const starts = Array.from({ length: SAMPLES }, (_, i) => Math.floor((i * file.size) / SAMPLES));
  const samples = new Blob(starts.map((start) => file.slice(start, start + SAMPLE_BYTES)));
  return `${file.size}-${hashOf(new Uint8Array(await samples.arrayBuffer()))}`;
}

/** By their contents, since a file may be renamed, and two models may both be "model.gguf". */
export async function idOfFiles(parts: Blob[]): Promise<string> {
  return `local:${(await Promise.all(parts.map(fingerprint))).sort().join(":")}`;
}
