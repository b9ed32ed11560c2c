// A model's files, wherever they are: read with progress and abort, checked, and only then cached.
import { RlxError } from "../errors.js";
import { warnOnce } from "../ignored.js";
import type { LoadOptions, Source } from "../types.js";
import { Body, MissingFile, type Store, messageOf } from "./body.js";
import { isHubId, storeOf } from "./source.js";

const SNIFF_BYTES = 200;
const WEIGHT_FILES = ["model.safetensors", "model.safetensors.index.json"];

/** What came in place of the file, if it is one of the usual impostors. */
function impostor(head: Uint8Array): "page" | "pointer" | "nothing" | undefined {
  const text = new TextDecoder().decode(head);
  if (head.length === 0) return "nothing";
  if (/^\s*<(!doctype|!--|html|head|body|\?xml)/i.test(text)) return "page";
  if (text.startsWith("version https://git-lfs")) return "pointer";
}

const IMPOSTORS = {
  nothing: "the file is empty",
  page: "an HTML page came in place of the file",
  pointer: "a Git LFS pointer came in place of the file; fetch the real one with `git lfs pull`",
};

export class Repository {
  /** The text files that have been read. */
  readonly texts = new Map<string, Uint8Array>();
  readonly #store: Store;
  readonly #signal: AbortSignal;
  readonly #onProgress: LoadOptions["onProgress"];

  constructor(
    store: Store,
    signal: AbortSignal,
    onProgress: LoadOptions["onProgress"],
    readonly hubId?: string,
  ) {
    this.#store = store;
    this.#signal = signal;
    this.#onProgress = onProgress;
  }

  /** The file is cached only if `consume` reads all of it and returns. Errors gain the file's URL. */
  stream<T>(name: string, consume: (body: Body) => Promise<T>): Promise<T> {
    return this.#read(name, consume, true);
  }

  /** For a look at the start of a file, which is not cached and reports no progress. */
  start<T>(name: string, consume: (body: Body) => Promise<T>): Promise<T> {
    return this.#read(name, consume, false);
  }

  async #read<T>(name: string, consume: (body: Body) => Promise<T>, isWhole: boolean): Promise<T> {
    // Names also come from downloaded files, such as a list of shards.
    if (typeof name !== "string" || name.split(/[/\\]/).some((part) => /^\.{0,2}$|:/.test(part))) {
      throw new RlxError("format", `${JSON.stringify(name)} is not the name of a file inside the model's folder`);
    }
    this.#signal.throwIfAborted();
    const found = await this.#store.open(name, this.#signal);
    const { size, copy } = found;
    const body = new Body(found, this.#signal, (chunk, loaded) => {
      if (!isWhole) return;
      copy?.write(chunk);
      this.#onProgress?.({ file: name, loaded, total: size !== undefined && size >= loaded ? size : undefined });
    });
    let kind: ReturnType<typeof impostor>;
    try {
      kind = impostor(await body.peek(SNIFF_BYTES));
      if (kind) throw new RlxError("format", IMPOSTORS[kind]);
      const result = await consume(body);
      if (isWhole && (await body.peek(1)).length > 0) {
        throw new RlxError("format", "the file goes on past its stated end");
      }
      await copy?.finish(isWhole);
      return result;
    } catch (error) {
      await copy?.finish(false);
      if (!(error instanceof RlxError) || this.#signal.aborted) throw error;
      const message = `${this.#store.locate(name)}: ${error.message}`;
      const absent = kind === "page" && (await this.#store.gotPage?.(name));
      throw new (absent ? MissingFile : RlxError)(error.code, message, { cause: error });
    } finally {
      body.close();
    }
  }

  /** The whole file, as `parse` makes it. To keep a bad file out of the cache, `parse` throws. */
  bytes<T = Uint8Array>(name: string, parse = (bytes: Uint8Array) => bytes as T): Promise<T> {
    return this.stream(name, async (body) => parse(await body.rest()));
  }

  text<T>(name: string, parse: (text: string) => T): Promise<T> {
    return this.bytes(name, (bytes) => {
      this.texts.set(name, bytes);
      return parse(new TextDecoder().decode(bytes));
    });
  }

  /** A JSON object or list. `Shape` is what it should hold; nothing checks that but `parse`. */
  json<Shape, T = Shape>(name: string, parse = (value: Shape, _text: string) => value as unknown as T): Promise<T> {
    return this.text(name, (text) => {
      let value: unknown;
      try {
        value = JSON.parse(text);
      } catch (cause) {
        throw new RlxError("format", `not JSON, or cut off (${messageOf(cause)})`, { cause });
      }
      if (typeof value !== "object" || !value) throw new RlxError("format", `expected a JSON object, not ${value}`);
      return parse(value as Shape, text);
    });
  }

  /**
   * An optional JSON file that the first release never asked for. A model which that release opened must still open,
   * so it goes without the file if that is empty, or if the model is cached and the network is down.
   */
  async extra<Shape>(name: string): Promise<Shape | undefined> {
    try {
      return await optional(this.json<Shape>(name));
    } catch (error) {
      if (messageOf(error).endsWith(IMPOSTORS.nothing)) return undefined;
      const kept = await Promise.all(WEIGHT_FILES.map((weights) => this.#store.isCached?.(weights)));
      if (!(error instanceof RlxError) || error.code !== "network" || !kept.includes(true)) throw error;
      warnOnce(`${error.message}. The cached model is used without that file.`);
      return undefined;
    }
  }
}

/** Gives undefined for a file that is not there. Any other failure stands. */
export async function optional<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (error instanceof MissingFile) return undefined;
    throw error;
  }
}

/** Tries `second` when `first` is not there. If neither is, the error is the first's. */
export async function either<T>(first: () => Promise<T>, second: () => Promise<T>): Promise<T> {
  try {
    return await first();
  } catch (error) {
    if (!(error instanceof MissingFile)) throw error;
    return second().catch((next) => Promise.reject(next instanceof MissingFile ? error : next));
  }
}

/** Runs `load` over a source's files. `load` must free what it made when it fails, and may be run twice. */
export async function withRepository<T>(
  source: Source,
  options: LoadOptions,
  load: (repository: Repository) => Promise<T>,
): Promise<T> {
  const store = storeOf(source, options);
  const { signal, onProgress } = options;
  for (let attempt = 0; ; attempt++) {
    signal?.throwIfAborted();
    // Aborted by the caller, or when one file fails while others are on their way.
    const controller = new AbortController();
    const forward = () => controller.abort(signal?.reason);
    signal?.addEventListener("abort", forward);
    try {
      return await load(new Repository(store, controller.signal, onProgress, isHubId(source) ? source : undefined));
    } catch (error) {
      signal?.throwIfAborted();
      controller.abort();
      // Files that are sound alone can be wrong together, and a cache can be damaged. Neither may stick.
      const suspect = error instanceof MissingFile || (error instanceof RlxError && /format|shape/.test(error.code));
      if (!suspect || !(await store.forget?.()) || attempt > 0) throw error;
    } finally {
      signal?.removeEventListener("abort", forward);
    }
  }
}
