// The header of a GGUF file, which the core parses.
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import type { GgufHandle } from "../generated/relaxed.js";
import { addArchitectures } from "../pretrained/code.js";
import type { Body } from "./body.js";
import type { Placed } from "./weights.js";

/** The header does not state its length. With a tokenizer in it, it takes a few megabytes. */
const FIRST_GUESS = 1 << 20;

interface Kinds {
  string: string;
  number: number;
  boolean: boolean;
}

export class GgufHeader {
  constructor(readonly handle: GgufHandle) {}

  get<Kind extends keyof Kinds>(key: string, kind: Kind): Kinds[Kind] | undefined {
    const value: unknown = this.handle.get(key);
    if (value !== undefined && typeof value !== kind) throw new RlxError("format", `${key} must be a ${kind}`);
    return value as Kinds[Kind] | undefined;
  }

  list<Kind extends keyof Kinds>(key: string, kind: Kind): Kinds[Kind][] | undefined {
    const value: unknown = this.handle.get(key);
    if (value !== undefined && !(Array.isArray(value) && value.every((item) => typeof item === kind))) {
      throw new RlxError("format", `${key} must be a list of ${kind}s`);
    }
    return value as Kinds[Kind][] | undefined;
  }

  /** In the order of their data. */
  tensors(): Placed[] {
    return this.handle
      .tensors()
      .map(([name, dtype, shape, begin, end]) => ({ names: [name], dtype, shape, begin, end }));
  }
}

async function parse(body: Body): Promise<GgufHandle> {
  for (let length = FIRST_GUESS; ; length *= 2) {
    const start = await body.peek(length);
    const handle = core.GgufHandle.parse(start);
    if (handle) return handle;
    if (start.length < length) throw new RlxError("format", `cut off after ${start.length} bytes, in the header`);
  }
}

/** Lends `use` the header, and leaves the body unread. */
export async function withGgufHeader<T>(body: Body, use: (header: GgufHeader) => T): Promise<T> {
  await addArchitectures();
  const handle = await parse(body);
  try {
    return use(new GgufHeader(handle));
  } finally {
    handle.free();
  }
}
