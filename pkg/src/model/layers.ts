import * as check from "../check.js";
import { type ConvOptions, type Pair, convolution } from "../graph/attributes.js";
import { Graph } from "../graph/graph.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { watchArguments } from "../ignored.js";
import { checkShape } from "../tensor.js";

export type LayerConvOptions = Omit<ConvOptions, "bias"> & { bias?: boolean };

export interface Recurrent {
  layers?: number;
  bidirectional?: boolean;
  /** The rate between one layer and the next. */
  dropout?: number;
  /** [batch]. As in a packed sequence, each example stops at its length, and its later outputs are zeros. */
  lengths?: Value;
  /** The first states, [layers × directions, batch, hidden]; zeros by default. Only an LSTM has a cell. */
  hidden?: Value;
  cell?: Value;
}

/** Layers with weights named, laid out and initialised as torch.nn's: "fc.weight" is [out, in]. */
export interface Layers {
  readonly g: Graph;
  readonly training: boolean;
  /** A bare weight; zeros by default. */
  param(name: string, shape: number[], init?: "zeros" | "ones" | { std: number }): Value;
  linear(name: string, x: Value, features: number, options?: { bias?: boolean }): Value;
  conv1d(name: string, x: Value, channels: number, kernel: number, options?: LayerConvOptions): Value;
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
  groupNorm(name: string, x: Value, groups: number, options?: { eps?: number }): Value;
  /** Over the last axis; eps defaults to 1e-5, which is not PyTorch's default. */
  rmsNorm(name: string, x: Value, options?: { eps?: number }): Value;
  /** `x` is [batch, length, features], as with batch_first. */
  lstm(name: string, x: Value, hidden: number, options?: Recurrent): { output: Value; hidden: Value; cell: Value };
  gru(name: string, x: Value, hidden: number, options?: Recurrent): { output: Value; hidden: Value };
  /** torch.nn.MultiheadAttention's weights, with batch_first. `mask` [batch, keys] keeps where it is not 0. */
  multiheadAttention(
    name: string,
    x: Value,
    heads: number,
    options?: { memory?: Value; mask?: Value; causal?: boolean; dropout?: number },
  ): Value;
  embedding(name: string, ids: Value, count: number, width: number): Value;
  dropout(x: Value, rate: number): Value;
}

function named(name: string): string {
  check.expect(typeof name === "string" && name !== "", "a layer's name", "a string", name);
  return name;
}

const epsOf = ({ eps }: { eps?: number }) => check.amount(eps ?? 1e-5, "eps");

function convolving<Kernel>(
  call: string,
  name: string,
  channels: number,
  kernel: Kernel,
  options: LayerConvOptions = {},
) {
  return { name: named(name), channels, kernel, options: convolution(call, options), bias: options.bias ?? true };
}

function recurring(name: string, hidden: number, options: Recurrent, states: string) {
  check.only(options, `layers bidirectional dropout lengths ${states}`);
  const { layers = 1, bidirectional = false, dropout = 0 } = options;
  return { name: named(name), hidden, layers, bidirectional, dropout };
}

/** @internal */
export function layersOf(trace: Trace, training: boolean): Layers {
  const layers: Layers = {
    g: new Graph(trace),
    training,
    param(name, shape, init = "zeros") {
      const isRandom = typeof init === "object" && init !== null;
      const std = isRandom ? check.amount(check.fields(init, "nn.param", "std").std, "std") : 0;
      const value = !isRandom && check.oneOf(init, "init", ["zeros", "ones"]) === "ones" ? 1 : 0;
      return trace.add("nn_param", [], { name: named(name), shape: checkShape(shape, "param: the shape"), value, std });
    },
    linear(name, x, features, options = {}) {
      const bias = check.fields(options, "nn.linear", "bias").bias ?? true;
      return trace.add("nn_linear", [x], { name: named(name), features, bias });
    },
    conv1d(name, x, channels, kernel, options = {}) {
      for (const [option, value] of Object.entries(check.only(options, "bias stride padding dilation groups"))) {
        check.expect(!Array.isArray(value), `conv1d: ${option}`, "one number (to pad one side only, use pad)", value);
      }
      return trace.add("nn_conv1d", [x], convolving("nn.conv1d", name, channels, kernel, options));
    },
    conv2d: (name, x, channels, kernel, options) =>
      trace.add("nn_conv2d", [x], convolving("nn.conv2d", name, channels, kernel, options)),
    convTranspose2d: (name, x, channels, kernel, options) =>
      trace.add("nn_convTranspose2d", [x], convolving("nn.convTranspose2d", name, channels, kernel, options)),
    batchNorm(name, x, options = {}) {
      const eps = epsOf(check.fields(options, "nn.batchNorm", "eps momentum"));
      const momentum = check.amount(options.momentum ?? 0.1, "momentum");
      return trace.add("nn_batchNorm", [x], { name: named(name), eps, momentum });
    },
    layerNorm: (name, x, options = {}) =>
      trace.add("nn_layerNorm", [x], { name: named(name), eps: epsOf(check.fields(options, "nn.layerNorm", "eps")) }),
    groupNorm: (name, x, groups, options = {}) =>
      trace.add("nn_groupNorm", [x], { name: named(name), groups, eps: epsOf(check.only(options, "eps")) }),
    rmsNorm: (name, x, options = {}) =>
      trace.add("nn_rmsNorm", [x], { name: named(name), eps: epsOf(check.only(options, "eps")) }),
    lstm(name, x, width, options = {}) {
      const settings = recurring(name, width, options, "hidden cell");
      const [output, hidden, cell] = trace.addSeveral(
        "nn_lstm",
        [x, options.lengths, options.hidden, options.cell],
        settings,
      );
      return { output, hidden, cell };
    },
    gru(name, x, width, options = {}) {
      const settings = recurring(name, width, options, "hidden");
      const [output, hidden] = trace.addSeveral("nn_gru", [x, options.lengths, options.hidden], settings);
      return { output, hidden };
    },
    multiheadAttention(name, x, heads, options = {}) {
      const { memory, mask, causal = false, dropout = 0 } = check.only(options, "memory mask causal dropout");
      return trace.add("nn_multiheadAttention", [x, memory, mask], { name: named(name), heads, causal, dropout });
    },
    embedding: (name, ids, count, width) => trace.add("nn_embedding", [ids], { name: named(name), count, width }),
    dropout: (x, rate) => trace.add("nn_dropout", [x], { rate }),
  };
  // prettier-ignore
  return watchArguments(layers, {
    param: 3, linear: 4, conv1d: 5, conv2d: 5, convTranspose2d: 5, batchNorm: 3, layerNorm: 3, groupNorm: 4, rmsNorm: 3,
    lstm: 4, gru: 4, multiheadAttention: 4,
  });
}
