// Which GGUF files a source means. A large model comes in parts, named as in "model-00001-of-00003.gguf".
import { RlxError } from "../errors.js";
import type { LoadOptions, Source } from "../types.js";
import type { Contents } from "./local.js";
import { locate } from "./locate.js";

const PART = /-(\d{5})(-of-(\d{5})\.gguf)$/i;

const partNamed = (name: string, part: number) => name.replace(PART, `-${String(part).padStart(5, "0")}$2`);

/**
 * `files` has every part, whichever was named, or nothing for a source that is not a GGUF. A list that holds a file
 * which matches `preferred` is read as a folder, even with a GGUF in it.
 */
export async function locateGguf(
  source: Source | Contents,
  options: LoadOptions & { file?: string },
  preferred: RegExp,
): Promise<{ folder: Source; files: string[] }> {
  const { folder, candidates, listed } = await locate(source, "gguf", options);
  if (options.file !== undefined && candidates[0] !== options.file) {
    throw new RlxError("argument", "the option file picks a file from a folder, but the source is one file already");
  }
  if (candidates.length === 0 || listed?.some((name) => preferred.test(name))) return { folder, files: [] };
  const models = [...new Set(candidates.map((name) => partNamed(name, 1)))];
  if (models.length > 1) {
    const names = models.slice(0, 12).join(", ");
    throw new RlxError("argument", `the files hold several models (${names}): pick one with the option file`);
  }
  const length = Number(PART.exec(models[0])?.[3]) || 1;
  return { folder, files: Array.from({ length }, (_, at) => partNamed(models[0], at + 1)) };
}
