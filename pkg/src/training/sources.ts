// Where an epoch's batches come from: a data set that is cut up, or the user's generator.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { isStored } from "../graph/feed.js";
import type { Network } from "../model/network.js";
import { type Given, sizeOf } from "../tensor.js";
import { Examples } from "./examples.js";
import type { Batches } from "./options.js";

/** For some of our own `Batches`, the slow work before the first batch, which `fit` starts so that it can abort it. */
export const preparations = new WeakMap<object, (signal?: AbortSignal) => Promise<void>>();

/** Fisher and Yates's shuffle, from a Weyl sequence through MurmurHash3's finaliser. */
export function permutation(count: number, seed: number, step: number): Uint32Array {
  const mix = (x: number) => {
    x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
    x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
    return (x ^ (x >>> 16)) >>> 0;
  };
  const order = new Uint32Array(count);
  const start = mix(mix(seed) + step);
  for (let at = 0; at < count; at++) {
    const other = Math.floor((mix(start + Math.imul(at + 1, 0x9e3779b9)) / 2 ** 32) * (at + 1));
    order[at] = order[other];
    order[other] = at;
  }
  return order;
}

/** Gives a function that gathers rows into one array, which each call reuses. */
function gatherer(source: Given, most: number): (rows: Uint32Array) => Given {
  const rest = source.shape.slice(1);
  const width = sizeOf(rest);
  const data = new (source.data.constructor as new (length: number) => Given["data"])(most * width);
  return (rows) => {
    rows.forEach((row, at) => {
      if (width === 1) data[at] = source.data[row];
      else data.set(source.data.subarray(row * width, (row + 1) * width), at * width);
    });
    return { data: data.subarray(0, rows.length * width), shape: [rows.length, ...rest] };
  };
}

/** Fails if the caller has taken a data set's memory away since it was checked. */
export function checkIntact(examples: Examples): void {
  if (examples.tensors.every((tensor) => isStored(tensor) || tensor.data.length === sizeOf(tensor.shape))) return;
  throw new RlxError("argument", "the data's buffer was transferred or resized while fit was reading it");
}

/** A data set in batches of `size`, in the `order` given or else in its own. */
export function* batchesOf(examples: Examples, size: number, order?: Uint32Array): Generator<Examples> {
  const gatherers = new Map(order && examples.tensors.map((tensor) => [tensor, gatherer(tensor as Given, size)]));
  for (let start = 0; start < examples.count; start += size) {
    checkIntact(examples);
    const rows = order?.subarray(start, start + size);
    yield rows ? examples.map((tensor) => gatherers.get(tensor)!(rows)) : examples.slice(start, size);
  }
}

/** One epoch of the user's batches, each checked. There is at least one. */
export async function* generated(
  network: Network,
  batches: Batches,
  epoch: number,
  name: string,
): AsyncGenerator<Examples> {
  const items = await batches(epoch);
  const isIterable =
    typeof items === "object" && !!items && (Symbol.iterator in items || Symbol.asyncIterator in items);
  check.expect(isIterable, `what the function for ${name} gives`, "an iterable of batches", items);
  let count = 0;
  for await (const batch of items) {
    count += 1;
    yield Examples.ofBatch(network, batch, `batch ${count} of ${name}`);
  }
  if (count === 0) throw new RlxError("argument", `${name} gave no batch in epoch ${epoch}`);
}
