// A tensor between two stages of a run: on the host, or still on the device.
import type { Feed, Stored } from "../graph/feed.js";
import { origins } from "../graph/trace.js";
import { Variable } from "../graph/variable.js";
import { isInteger } from "../tensor.js";
import type { Tensor } from "../types.js";
import { Known } from "./known.js";

export type Held = Known | Tensor | Variable;

export function toKnown(held: Known | Tensor): Known {
  return held instanceof Known ? held : Known.of(held.data, isInteger(held) ? "i32" : "f32", held.shape);
}

export async function fetchKnown(held: Held): Promise<Known> {
  return toKnown(held instanceof Variable ? await held.read() : held);
}

/** As the user gets it. */
export async function fetchTensor(held: Held): Promise<Tensor> {
  if (held instanceof Variable) return held.read();
  const { data, shape } = held instanceof Known ? held.narrow() : held;
  return { data, shape: [...shape] };
}

export function toFeed(held: Held): Feed {
  if (held instanceof Variable) return origins.get(held) as Stored;
  return held instanceof Known ? held.narrow() : held;
}
