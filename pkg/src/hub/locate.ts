// Finds a model that is one file, such as an .onnx or a .gguf, in whatever the caller gave as its source.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { LoadOptions, Source } from "../types.js";
import { type Contents, fromFiles, fromRecord } from "./local.js";
import { parseUrl } from "./remote.js";

export interface Located {
  folder: Source;
  /** The file that was named, or else every file with the extension among those that were given. */
  candidates: string[];
  /** The names of all the files, where they were given in a list. */
  listed?: string[];
}

const IS_PATH = /^([./]|[a-z]:[\\/])/i;
const HAS_SCHEME = /^[a-z][a-z\d+.-]+:/i;

function unescaped(name: string): string {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

/** A blob: or data: URL has no folder, and stands for its contents. */
async function contentsAt(source: Source | Contents, { signal }: LoadOptions): Promise<Source | Contents> {
  if (!(typeof source === "string" || source instanceof URL) || !/^(blob|data):/i.test(String(source))) return source;
  try {
    return await (await fetch(source, { signal })).blob();
  } catch (cause) {
    signal?.throwIfAborted();
    throw new RlxError("network", `${check.show(String(source))} could not be read`, { cause });
  }
}

export async function locate(
  given: Source | Contents,
  extension: string,
  options: LoadOptions & { file?: string },
): Promise<Located> {
  const source = await contentsAt(given, options);
  const file = options.file === undefined ? undefined : check.text(options.file, "file");
  const hasExtension = (name: string) => name.toLowerCase().endsWith(`.${extension}`);
  if (source instanceof Uint8Array || source instanceof ArrayBuffer || source instanceof Blob) {
    const name = (source as Partial<File>).name?.replace(/[/\\:]/g, "_") || `model.${extension}`;
    return { folder: { [name]: source }, candidates: [name] };
  }
  if (file !== undefined) return { folder: source, candidates: [file] };
  const asItIs = { folder: source, candidates: [] };
  if (typeof source === "string" && IS_PATH.test(source) && !globalThis.location) {
    const name = source.split(/[/\\]/).at(-1)!;
    return hasExtension(name) ? { folder: source.slice(0, -name.length), candidates: [name] } : asItIs;
  }
  if (source instanceof URL || (typeof source === "string" && (IS_PATH.test(source) || HAS_SCHEME.test(source)))) {
    const folder = parseUrl(String(source));
    const name = folder.pathname.split("/").at(-1)!;
    if (!hasExtension(name)) return asItIs;
    folder.pathname = folder.pathname.slice(0, -name.length);
    return { folder, candidates: [unescaped(name)] };
  }
  if (typeof source !== "object" || !source) return asItIs;
  const files = Symbol.iterator in source && !(source instanceof Map) ? fromFiles(source) : fromRecord(source);
  const listed = [...files.keys()].map(String);
  return { folder: Object.fromEntries(files), candidates: listed.filter(hasExtension), listed };
}
