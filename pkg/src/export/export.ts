// `model.exportOnnx`: samples the model at many sizes, makes one graph of those, and writes it with its weights.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Store } from "../graph/store.js";
import type { Design } from "../model/design.js";
import type { Network } from "../model/network.js";
import { Signature, quoted } from "../model/signature.js";
import type { Named, Tensor } from "../types.js";
import { type Builder, type Wire, elementOf } from "./builder.js";
import { type Recording, type Sizes, record } from "./draft.js";
import { type Sample, generalise } from "./generalise.js";
import { inGroups } from "./groups.js";
import { type FilePort, type FileTensor, writeModel } from "./proto.js";
import { refusal } from "./refusal.js";
import { Sampler } from "./sampling.js";
import { readWeights } from "./weights.js";

/** The design with the inputs that the file has, and the sizes of the axes that are fixed. */
function exported(design: Design, given: Named<number> = {}): { design: Design; fixed: Map<string, number> } {
  const { ports = design.signature.ports, sizes: usual = {} } = design.exportedInputs?.() ?? {};
  const signature = new Signature(ports, design.signature.isBare);
  const shapeless = ports.find(({ shape }) => !shape);
  if (shapeless) {
    throw new RlxError(
      "unsupported",
      `exportOnnx: the model does not state the shape of ${signature.title(shapeless.name)}`,
    );
  }
  const fixed = new Map(Object.entries(usual));
  for (const [axis, size] of Object.entries(check.record(given, "sizes"))) {
    if (!signature.axes.includes(axis)) {
      const known = `the batch axis is always open, and the model's other named axes are ${quoted(signature.axes)}`;
      throw new RlxError("argument", `exportOnnx: sizes has ${check.show(axis)}, but ${known}`);
    }
    if (size !== undefined) fixed.set(axis, check.whole(size, `the size of "${axis}"`, 1));
  }
  // The design knows its inputs by its own names.
  const forward: Design["forward"] = (trace, inputs, training) => {
    const own = ports.map(({ name }, at) => [design.signature.ports[at].name, inputs[name]]);
    return design.forward(trace, Object.fromEntries(own), training);
  };
  return { design: { ...design, signature, forward }, fixed };
}

/** A graph that came with a `fixedBatch`, and has that size written into it, is sampled at that size alone. */
function sample(axes: string[], recordAt: (sizes: Sizes) => Recording, fixedBatch?: number) {
  try {
    return { ...new Sampler(axes, recordAt).run(), groupSize: undefined };
  } catch (error) {
    if (!fixedBatch || !(error instanceof RlxError)) throw error;
    return { ...new Sampler(axes, recordAt, fixedBatch).run(), groupSize: fixedBatch };
  }
}

/** A size that varies has the name of the input's axis that it always equals, or else one of its own. */
function outputsOf(samples: Sample[], axes: string[]): FilePort[] {
  return Object.entries(samples[0].outputs).map(([name, { shape, type }]) => {
    const sizeAt = (size: number, axis: number) => {
      const isAlways = (expected: (sizes: Sizes) => number) =>
        samples.every(({ outputs, sizes }) => outputs[name].shape[axis] === expected(sizes));
      return isAlways(() => size) ? size : (axes.find((_, at) => isAlways((sizes) => sizes[at])) ?? `${name}_${axis}`);
    };
    return { name, type, shape: shape.map(sizeAt) };
  });
}

async function initializersOf(
  { weights, constants }: Builder,
  known: Map<Store, Named<Tensor>>,
): Promise<FileTensor[]> {
  const valuesOf = await readWeights([...weights.values()], known);
  return [
    ...[...weights].map(([name, source]) => ({
      name,
      type: "float" as const,
      shape: source.shape,
      values: () => valuesOf(source),
    })),
    ...[...constants].map(([name, { type, shape, data }]) => ({ name, type, shape, values: () => data })),
  ];
}

/** `weights` are the network's own, as they were when the export was asked for. */
export async function exportOnnx(
  network: Network,
  weights: Named<Tensor>,
  options: { sizes?: Named<number> },
): Promise<Uint8Array> {
  const { store, life } = network;
  const { design, fixed } = exported(network.design, check.only(options, "sizes").sizes);
  const { ports, axes: named } = design.signature;
  const open = named.filter((axis) => !fixed.has(axis));
  let batch = "batch";
  while (open.includes(batch)) batch += "_";
  const axes = [batch, ...open];
  const inputs: FilePort[] = ports.map(({ name, dtype, shape }) => ({
    name,
    type: elementOf(dtype),
    shape: [batch, ...shape!.map((axis) => fixed.get(axis as string) ?? axis)],
  }));

  const recordAt = (sizes: Sizes) => {
    life.check();
    const sizeOf = (axis: number | string) => (typeof axis === "number" ? axis : sizes[axes.indexOf(axis)]);
    const shapes = inputs.map(({ shape }) => shape.map(sizeOf));
    return record(store, design, shapes);
  };
  const { samples, recipes, groupSize } = sample(open, recordAt, design.exportedInputs?.().batch);
  const sourceOf = (axis: string): [Wire, number] => {
    const input = inputs.find(({ shape }) => shape.includes(axis))!;
    return [input, input.shape.indexOf(axis)];
  };
  const [{ builder }] = samples;
  generalise(samples[0], recipes, axes.map(sourceOf));
  const outputs = outputsOf(samples, axes);
  if (groupSize) {
    const odd = outputs.find(({ shape }) => shape[0] !== groupSize);
    if (odd) throw refusal(`a batch of any size, when the first axis of "${odd.name}" is not the batch,`);
    inGroups(samples[0], inputs, groupSize);
    for (const { shape } of outputs) shape[0] = batch;
  }
  const initializers = await initializersOf(builder, new Map([[store, weights]]));
  return writeModel({ nodes: builder.nodes, initializers, inputs, outputs });
}
