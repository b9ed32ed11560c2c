// Each reading of a GPU's memory has a fixed cost, and a detector has hundreds of small results for the host. So they are
// joined on the device, read as one, and taken apart again.
import type { Graph } from "../graph/graph.js";
import type { Value } from "../graph/value.js";
import { sizeOf } from "../tensor.js";
import { type Held, fetchTensor } from "./held.js";
import { FOLLOWING_ELEMENTS } from "./host.js";

/** The tensors that are joined, in order. The whole goes under the first one's name. */
export type Parcel = { name: string; shape: number[] }[];

/** Fewer are not worth the kernel that joins them. */
const FEWEST_PARTS = 4;

/** Replaces the small `values` that will be `fetched` with one for each type. */
export function pack(g: Graph, values: Map<string, Value>, fetched: Set<string>): Parcel[] {
  const small = [...values].filter(([name, { shape }]) => fetched.has(name) && sizeOf(shape) <= FOLLOWING_ELEMENTS);
  const groups = ["f32", "i32"].map((dtype) => small.filter(([, value]) => value.dtype === dtype));
  return groups
    .filter(({ length }) => length >= FEWEST_PARTS)
    .map((parts) => {
      for (const [name] of parts) values.delete(name);
      values.set(parts[0][0], g.concat(parts.map(([, value]) => value.reshape([sizeOf(value.shape)]))));
      return parts.map(([name, { shape }]) => ({ name, shape }));
    });
}

export async function unpack(parcel: Parcel, held: Map<string, Held>): Promise<void> {
  const { data } = await fetchTensor(held.get(parcel[0].name)!);
  let end = 0;
  for (const { name, shape } of parcel) held.set(name, { data: data.slice(end, (end += sizeOf(shape))), shape });
}
