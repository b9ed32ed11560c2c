import * as check from "../check.js";
import { type ConvOptions, type Pair, convolution, flag, numbers, pair } from "../graph/attributes.js";
import { Graph } from "../graph/graph.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { checkShape } from "../tensor.js";

export type LayerConvOptions = Omit<ConvOptions, "bias"> & { bias?: boolean };

/** Layers with weights named, laid out and initialised as torch.nn's: "fc.weight" is [out, in]. */
export interface Layers {
  readonly g: Graph;
  readonly training: boolean;
  /** A bare weight; zeros by default. */
  param(name: string, shape: number[], init?: "zeros" | "ones" | { std: number }): Value;
  linear(name: string, x: Value, features: number, options?: { bias?: boolean }): Value;
  conv2d(name: string, x: Value, channels: number, kernel: Pair, options?: LayerConvOptions): Value;
  convTranspose2d(
    name: string,
    x: Value,
    channels: number,
    kernel: Pair,
    options?: LayerConvOptions & { outputPadding?: Pair },
  ): Value;
  /** Over axis 1. */
  batchNorm(name: string, x: Value, options?: { eps?: number; momentum?: number }): Value;
  layerNorm(name: string, x: Value, options?: { eps?: number }): Value;
  embedding(name: string, ids: Value, count: number, width: number): Value;
  dropout(x: Value, rate: number): Value;
}

/** @internal The attributes are in the order that `build_layer` in src/web/trace.rs reads them. */
export function layersOf(trace: Trace, training: boolean): Layers {
  const add = (kind: string, name: string, x: Value, attributes: number[]) => {
    check.expect(
      typeof name === "string" && (name !== "" || kind === "dropout"),
      `${kind}: the name`,
      "a string",
      name,
    );
    const node = kind === "param" ? undefined : trace.node(x, `${kind}: the input`);
    return trace.value(trace.handle.layer(kind, name, node, Float64Array.from(attributes)));
  };
  const bias = (options: { bias?: boolean }) => flag(check.record(options, "the options").bias ?? true, "bias");
  const eps = (options: { eps?: number }) => check.amount(check.record(options, "the options").eps ?? 1e-5, "eps");
  const convolve =
    (kind: string): Layers["conv2d"] =>
    (name, x, channels, kernel, options = {}) => {
      const sizes = [check.whole(channels, "channels"), ...pair(kernel, "kernel")];
      return add(kind, name, x, [...sizes, ...convolution(options), bias(options)]);
    };
  return {
    g: new Graph(trace),
    training,
    param(name, shape, init = "zeros") {
      const meanAndStd =
        typeof init === "object" && init
          ? [0, check.amount(init.std, "std")]
          : [Number(check.oneOf(init, "init", ["zeros", "ones"]) === "ones"), 0];
      return add("param", name, undefined!, [...numbers(checkShape(shape, "param: the shape"), ""), ...meanAndStd]);
    },
    linear: (name, x, features, options = {}) =>
      add("linear", name, x, [check.whole(features, "features"), bias(options)]),
    conv2d: convolve("conv2d"),
    convTranspose2d: convolve("convTranspose2d"),
    batchNorm: (name, x, options = {}) =>
      add("batchNorm", name, x, [eps(options), check.amount(options.momentum ?? 0.1, "momentum")]),
    layerNorm: (name, x, options = {}) => add("layerNorm", name, x, [eps(options)]),
    embedding: (name, ids, count, width) =>
      add("embedding", name, ids, [check.whole(count, "count"), check.whole(width, "width")]),
    dropout: (x, rate) => add("dropout", "", x, [check.number(rate, "dropout: the rate")]),
  };
}
