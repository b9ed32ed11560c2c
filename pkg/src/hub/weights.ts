// Streams safetensors files one tensor at a time, so that neither JavaScript nor wasm ever holds a whole one.
import { RlxError } from "../errors.js";
import { type Entry, parseSafetensorsHeader, tiesOf } from "../safetensors.js";
import type { Body } from "./body.js";
import { type Repository, either } from "./repository.js";

/** The format's own limit. */
const LONGEST_HEADER = 100_000_000;

type TensorSink = (name: string, dtype: string, shape: number[], bytes: Uint8Array) => void;

/** A tensor's place in its file. Tied weights are one tensor with several names. */
export interface Placed extends Omit<Entry, "name"> {
  names: string[];
}

/** Leaves the body at the first tensor. The offsets count from the start of the file. */
export async function readSafetensorsHeader(body: Body): Promise<Placed[]> {
  const head = await body.peek(60);
  const length = new DataView((await body.read(8, "the header")).buffer).getBigUint64(0, true);
  if (length > LONGEST_HEADER) {
    const start = JSON.stringify(new TextDecoder().decode(head));
    throw new RlxError("format", `not a safetensors file: it starts with ${start}`);
  }
  const { tensors, metadata } = parseSafetensorsHeader(await body.read(Number(length), "the header"));
  const namesOf = new Map(tensors.map(({ name }) => [name, [name]]));
  for (const [alias, stored] of tiesOf(metadata, [...namesOf.keys()])) namesOf.get(stored)!.push(alias);
  const start = body.position;
  return tensors.map(({ name, dtype, shape, begin, end }) => ({
    names: namesOf.get(name)!,
    dtype,
    shape,
    begin: start + begin,
    end: start + end,
  }));
}

function shardsOf({ weight_map: map }: { weight_map?: Record<string, string> }): string[] {
  if (typeof map !== "object" || !map) throw new RlxError("format", "there is no weight_map");
  return [...new Set(Object.values(map))];
}

/** Reads model.safetensors, or else the shards that model.safetensors.index.json lists. `folder` ends in "/". */
export async function streamWeightFiles(
  repository: Repository,
  consume: (body: Body) => Promise<void>,
  folder = "",
): Promise<void> {
  const read = (name: string) => repository.stream(folder + name, consume);
  const shards = await either(
    () => read("model.safetensors").then((): string[] => []),
    () => repository.json(`${folder}model.safetensors.index.json`, shardsOf),
  );
  for (const shard of shards) await read(shard);
}

/** Hands `sink` each whole tensor of those files. */
export function streamWeights(repository: Repository, sink: TensorSink, folder = ""): Promise<void> {
  const consume = async (body: Body) => {
    for (const { names, dtype, shape, begin, end } of await readSafetensorsHeader(body)) {
      const bytes = await body.read(end - begin, `the tensor "${names[0]}"`);
      for (const name of names) sink(name, dtype, shape, bytes);
    }
  };
  return streamWeightFiles(repository, consume, folder);
}
