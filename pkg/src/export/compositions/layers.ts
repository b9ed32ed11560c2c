// The layers that are one operation on their weights.
import type { AttributesOf, Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { rmsNorm } from "./arithmetic.js";
import type { Compositions } from "./table.js";

/** A weight that the trace's model has, in PyTorch's layout. */
export function weightIn(trace: Trace, name: string): Value {
  const { shape, kind } = trace.store!.weights.find(name)!;
  return trace.add("weight", [], { name, shape, usage: "plain", trained: kind === "weight" });
}

const convolution =
  (row: "conv1d" | "conv2d" | "convTranspose2d") =>
  (trace: Trace, [x]: [Value], { name, options, bias }: Omit<AttributesOf<"nn_conv2d">, "kernel">) =>
    trace.add(row, [x, weightIn(trace, `${name}.weight`), bias ? weightIn(trace, `${name}.bias`) : undefined], {
      options,
    });

export const LAYERS: Compositions = {
  nn_param: (trace, _, { name }) => weightIn(trace, name),
  nn_conv1d: convolution("conv1d"),
  nn_conv2d: convolution("conv2d"),
  nn_convTranspose2d: convolution("convTranspose2d"),
  nn_layerNorm: (trace, [x], { name, eps }) =>
    x.layerNorm({ weight: weightIn(trace, `${name}.weight`), bias: weightIn(trace, `${name}.bias`), eps }),
  nn_rmsNorm: (trace, [x], { name, eps }) => rmsNorm(x, weightIn(trace, `${name}.weight`), eps),
  nn_embedding: (trace, [ids], { name }) => weightIn(trace, `${name}.weight`).take(ids),
  nn_dropout: (_, [x]) => x,
};
