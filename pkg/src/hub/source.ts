// Decides what kind of place a `Source` names.
import { RlxError } from "../errors.js";
import type { LoadOptions, Source } from "../types.js";
import type { Store } from "./body.js";
import { folderStore, fromFiles, fromRecord, hasFileSystem, memoryStore } from "./local.js";
import { RemoteStore, parseUrl } from "./remote.js";

/** "owner/name", or a name alone that is not a file's. */
const HUB_ID = /^(\w[\w.-]*\/|(?!.*\.(onnx|safetensors|json|gguf|bin)$))\w[\w.-]*$/;
const PATH = /^([./]|[a-z]:[\\/])/i;
const SCHEME = /^[a-z][a-z\d+.-]*:/i;
const OPTION_TYPES = {
  hubUrl: "string",
  revision: "string",
  token: "string",
  cache: "boolean",
  onProgress: "function",
};

function checkOptions(options: LoadOptions): void {
  if (typeof options !== "object" || !options) throw new RlxError("argument", "the options must be an object");
  for (const [name, type] of Object.entries(OPTION_TYPES)) {
    const value = options[name as keyof LoadOptions];
    if (value !== undefined && typeof value !== type) throw new RlxError("argument", `${name} must be a ${type}`);
  }
  if (options.signal !== undefined && !(options.signal instanceof AbortSignal)) {
    throw new RlxError("argument", "signal must be an AbortSignal");
  }
  // fetch's own complaint would quote the token.
  if (/[^!-~]/.test(options.token ?? "")) throw new RlxError("argument", "token has a space or a non-ASCII character");
}

function fromUrl(url: URL, options: LoadOptions): Store {
  if (url.protocol === "file:") return folderStore(url);
  if (!url.host) throw new RlxError("argument", `a ${url.protocol} URL cannot name a folder of model files`);
  return new RemoteStore(url, options);
}

/** Whether the source is a repository of the hub. */
export function isHubId(source: Source): source is string {
  return typeof source === "string" && HUB_ID.test(source);
}

export function storeOf(source: Source, options: LoadOptions): Store {
  checkOptions(options);
  if (source instanceof URL) return fromUrl(source, options);
  if (typeof source === "string") {
    if (PATH.test(source) && hasFileSystem && !globalThis.location) return folderStore(source);
    if (PATH.test(source) || SCHEME.test(source)) return fromUrl(parseUrl(source), options);
    if (HUB_ID.test(source)) return new RemoteStore(source, options);
    const kinds = `a hub id ("owner/name" or "name") nor a URL or path (which starts with a scheme, "/" or ".")`;
    throw new RlxError("argument", `the source "${source}" is neither ${kinds}`);
  }
  if (typeof source !== "object" || !source || source instanceof Blob) {
    throw new RlxError("argument", "the source must be a hub id, a URL, a list of files or a record of their contents");
  }
  return memoryStore(Symbol.iterator in source && !(source instanceof Map) ? fromFiles(source) : fromRecord(source));
}
