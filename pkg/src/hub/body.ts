import { RlxError } from "../errors.js";

/** A file that a store has found. */
export interface Found {
  stream: ReadableStream<Uint8Array>;
  size?: number;
  /** Whether `size` is sure to be the file's. Another origin's server may have compressed it without showing so. */
  isSizeExact?: boolean;
  /** Sees each chunk as it arrives, and then whether the whole file proved sound. */
  copy?: { write(chunk: Uint8Array): void; finish(sound: boolean): Promise<void> };
}

/** Where a model's files are. */
export interface Store {
  /** The file's URL or path, for messages. */
  locate(name: string): string;
  /** Throws `MissingFile` when there is no such file. */
  open(name: string, signal: AbortSignal): Promise<Found>;
  /** Told that a web page came for `name`. Says whether that means "not found", as it may from a single-page app. */
  gotPage?(name: string): Promise<boolean>;
  isCached?(name: string): Promise<boolean>;
  /** Drops the cached copy of every file opened so far, and says whether any of them was read from the cache. */
  forget?(): Promise<boolean>;
}

export class MissingFile extends RlxError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const SKIP_BYTES = 1 << 20;

/** Reads a stream in pieces of the caller's choosing. Memory goes to bytes that came, never to a size only claimed. */
export class Body {
  /** The file's size, where that is known for sure. */
  readonly #size?: number;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array>;
  readonly #signal: AbortSignal;
  readonly #onChunk: (chunk: Uint8Array, received: number) => void;
  readonly #chunks: Uint8Array[] = [];
  #buffered = 0;
  #received = 0;

  constructor(found: Found, signal: AbortSignal, onChunk: (chunk: Uint8Array, received: number) => void) {
    this.#size = found.isSizeExact ? found.size : undefined;
    this.#reader = found.stream.getReader();
    this.#signal = signal;
    this.#onChunk = onChunk;
  }

  /** How many bytes have been read. */
  get position(): number {
    return this.#received - this.#buffered;
  }

  /** Fails at once for a file that is known to be shorter than `needed`. */
  expectSize(needed: number): void {
    if (this.#size === undefined || this.#size >= needed) return;
    throw new RlxError("format", `cut off: the file has ${this.#size} bytes, and its header describes ${needed}`);
  }

  /** The next `length` bytes, or as many as there are, which stay unread. */
  async peek(length: number): Promise<Uint8Array> {
    const bytes = await this.#take(length);
    this.#chunks.unshift(bytes);
    this.#buffered += bytes.length;
    return bytes;
  }

  /** Exactly `length` bytes, which the file calls `what`. */
  async read(length: number, what: string): Promise<Uint8Array> {
    const bytes = await this.#take(length);
    if (bytes.length < length) throw new RlxError("format", `cut off after ${this.#received} bytes, in ${what}`);
    return bytes;
  }

  /** Drops what comes before `position`, which the file calls `what`. */
  async skipTo(position: number, what: string): Promise<void> {
    while (this.position < position) await this.read(Math.min(position - this.position, SKIP_BYTES), what);
  }

  async skipRest(): Promise<void> {
    while ((await this.#take(SKIP_BYTES)).length > 0);
  }

  rest(): Promise<Uint8Array> {
    return this.#take(Infinity);
  }

  close(): void {
    // A stream that has already failed rejects this too.
    this.#reader.cancel().catch(() => {});
  }

  async #take(length: number): Promise<Uint8Array> {
    while (this.#buffered < length && (await this.#pull()));
    this.#signal.throwIfAborted();
    const bytes = new Uint8Array(Math.min(length, this.#buffered));
    let used = 0;
    for (let offset = 0; offset < bytes.length;) {
      const chunk = this.#chunks[used];
      const part = chunk.subarray(0, bytes.length - offset);
      bytes.set(part, offset);
      offset += part.length;
      if (part.length === chunk.length) used += 1;
      else this.#chunks[used] = chunk.subarray(part.length);
    }
    this.#chunks.splice(0, used);
    this.#buffered -= bytes.length;
    return bytes;
  }

  async #pull(): Promise<boolean> {
    const { value } = await this.#reader.read().catch((cause) => {
      this.#signal.throwIfAborted();
      if (cause instanceof RlxError) throw cause;
      throw new RlxError("network", `cut off after ${this.#received} bytes (${messageOf(cause)})`, { cause });
    });
    this.#signal.throwIfAborted();
    if (!value) return false;
    this.#chunks.push(value);
    this.#buffered += value.length;
    this.#onChunk(value, (this.#received += value.length));
    return true;
  }
}
