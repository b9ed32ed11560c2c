// The weights that a file holds: where each comes from, and its values with an adapter merged in.
import type { Attached } from "../adapters/base.js";
import type { Store } from "../graph/store.js";
import type { Named, Tensor } from "../types.js";

/** Whose weights a layer reads. */
export interface Owner {
  store: Store;
  adapter?: Attached;
  /** What the file's names for them start with. Empty for the model that is exported. */
  prefix: string;
}

export interface WeightSource {
  /** The name that the file should give it. */
  title: string;
  owner: Owner;
  shape: number[];
  /** Its elements, from the owner's weights. */
  values(read: (name: string) => Float32Array): Float32Array;
}

export function weightOf(owner: Owner, name: string): WeightSource {
  const { shape } = owner.store.weights.find(name)!;
  return { title: owner.prefix + name, owner, shape, values: (read) => read(name) };
}

/** What the name of every weight of an adapter starts with. */
const ADAPTER_PREFIX = "base_model.model.";

/** `weight + scale · up · down`, where each is seen as a matrix. */
function merged(weight: Float32Array, down: Tensor, up: Tensor, scale: number): Float32Array {
  const [rows, rank] = up.shape;
  const columns = weight.length / rows;
  const sum = weight.slice();
  for (let row = 0; row < rows; row++) {
    for (let inner = 0; inner < rank; inner++) {
      const factor = scale * up.data[row * rank + inner];
      for (let at = 0; at < columns; at++) sum[row * columns + at] += factor * down.data[inner * columns + at];
    }
  }
  return sum;
}

/** Gives the function that finds a source's values. `known` has the stores that have been read already. */
export async function readWeights(
  sources: WeightSource[],
  known: Map<Store, Named<Tensor>>,
): Promise<(source: WeightSource) => Float32Array> {
  const stores = new Set(sources.flatMap(({ owner }) => [owner.store, owner.adapter?.store ?? owner.store]));
  const read = async (store: Store) => [store, known.get(store) ?? (await store.weights.read())] as const;
  const tensors = new Map(await Promise.all([...stores].map(read)));

  const valuesIn = ({ store, adapter }: Owner, name: string) => {
    const own = adapter ? tensors.get(adapter.store)! : {};
    const data = (own[ADAPTER_PREFIX + name] ?? tensors.get(store)![name]).data as Float32Array;
    const pair = adapter?.pairs.find(({ layer }) => `${layer}.weight` === name);
    if (!pair) return data;
    const [down, up] = ["A", "B"].map((part) => own[`${ADAPTER_PREFIX}${pair.module}.lora_${part}.weight`]);
    return merged(data, down, up, pair.scale);
  };
  return (source) => source.values((name) => valuesIn(source.owner, name));
}
