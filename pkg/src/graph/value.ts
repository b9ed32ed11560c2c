// One method for each operation. src/ops/table.rs has their definitions, and the order of their attributes.
import { list, number, oneOf, record } from "../check.js";
import { isIntegerType } from "../tensor.js";
import type { DType } from "../types.js";
import type { Axes, ConvOptions, Pair, PoolOptions } from "./attributes.js";
import { convolution, flag, numbers, optional, pair, pooling } from "./attributes.js";
import { Trace } from "./trace.js";

/** PyTorch's promotion: i32 with f32, or with a fractional number, gives f32. `div` and `mean` always give f32. */
export type Operand = Value | number;

function apply(name: string, inputs: Value[], attributes?: number[], others?: (Value | undefined)[]): Value {
  return Trace.current(name).apply(name, inputs, attributes, others);
}

function binary(name: string, a: Value, b: Operand): Value {
  return apply(name, [a, Trace.current(name).operand(b, a)]);
}

function along(name: string, x: Value, axis: number): Value {
  return apply(name, [x], [number(axis, `${name}: the axis`)]);
}

function reduce(name: string, x: Value, axes: Axes = [], keepDims = false): Value {
  return apply(name, [x], [...numbers(axes, `${name}: the axes`), flag(keepDims, "keepDims")]);
}

function convolve(name: string, x: Value, weight: Value, options: ConvOptions = {}): Value {
  return apply(name, [x, weight], convolution(options), [options.bias]);
}

/** A node of a graph being traced. Shapes are checked at the call. NumPy broadcasting; axes may be negative. */
export class Value {
  readonly shape: number[];
  readonly dtype: DType;

  /** @internal */
  constructor(shape: number[], dtype: DType) {
    this.shape = shape;
    this.dtype = dtype;
  }

  add(b: Operand): Value {
    return binary("add", this, b);
  }
  sub(b: Operand): Value {
    return binary("sub", this, b);
  }
  mul(b: Operand): Value {
    return binary("mul", this, b);
  }
  div(b: Operand): Value {
    return binary("div", this, b);
  }
  pow(b: Operand): Value {
    return binary("pow", this, b);
  }
  maximum(b: Operand): Value {
    return binary("maximum", this, b);
  }
  minimum(b: Operand): Value {
    return binary("minimum", this, b);
  }
  eq(b: Operand): Value {
    return binary("eq", this, b);
  }
  ne(b: Operand): Value {
    return binary("ne", this, b);
  }
  lt(b: Operand): Value {
    return binary("lt", this, b);
  }
  le(b: Operand): Value {
    return binary("le", this, b);
  }
  gt(b: Operand): Value {
    return binary("gt", this, b);
  }
  ge(b: Operand): Value {
    return binary("ge", this, b);
  }

  isNan(): Value {
    return apply("isNan", [this]);
  }
  neg(): Value {
    return apply("neg", [this]);
  }
  abs(): Value {
    return apply("abs", [this]);
  }
  sign(): Value {
    return apply("sign", [this]);
  }
  floor(): Value {
    return apply("floor", [this]);
  }
  ceil(): Value {
    return apply("ceil", [this]);
  }
  round(): Value {
    return apply("round", [this]);
  }
  exp(): Value {
    return apply("exp", [this]);
  }
  log(): Value {
    return apply("log", [this]);
  }
  sqrt(): Value {
    return apply("sqrt", [this]);
  }
  rsqrt(): Value {
    return apply("rsqrt", [this]);
  }
  square(): Value {
    return apply("square", [this]);
  }
  sin(): Value {
    return apply("sin", [this]);
  }
  cos(): Value {
    return apply("cos", [this]);
  }
  erf(): Value {
    return apply("erf", [this]);
  }
  detach(): Value {
    return apply("detach", [this]);
  }
  clamp(min: number, max: number): Value {
    return apply("clamp", [this], [number(min, "clamp: min"), number(max, "clamp: max")]);
  }
  cast(dtype: DType): Value {
    return apply("cast", [this], [Number(isIntegerType(dtype))]);
  }

  relu(): Value {
    return apply("relu", [this]);
  }
  sigmoid(): Value {
    return apply("sigmoid", [this]);
  }
  tanh(): Value {
    return apply("tanh", [this]);
  }
  silu(): Value {
    return apply("silu", [this]);
  }
  softplus(): Value {
    return apply("softplus", [this]);
  }
  leakyRelu(slope = 0.01): Value {
    return apply("leakyRelu", [this], [number(slope, "leakyRelu: slope")]);
  }
  elu(alpha = 1): Value {
    return apply("elu", [this], [number(alpha, "elu: alpha")]);
  }
  gelu(approximate: "none" | "tanh" = "none"): Value {
    return apply("gelu", [this], [Number(oneOf(approximate, "gelu: approximate", ["none", "tanh"]) === "tanh")]);
  }
  /** The axis defaults to the last. */
  softmax(axis = -1): Value {
    return along("softmax", this, axis);
  }
  /** The axis defaults to the last. */
  logSoftmax(axis = -1): Value {
    return along("logSoftmax", this, axis);
  }

  /** Without axes, over all, as in every reduction. */
  sum(axes?: Axes, keepDims?: boolean): Value {
    return reduce("sum", this, axes, keepDims);
  }
  mean(axes?: Axes, keepDims?: boolean): Value {
    return reduce("mean", this, axes, keepDims);
  }
  /** PyTorch's amax. */
  max(axes?: Axes, keepDims?: boolean): Value {
    return reduce("max", this, axes, keepDims);
  }
  /** PyTorch's amin. */
  min(axes?: Axes, keepDims?: boolean): Value {
    return reduce("min", this, axes, keepDims);
  }
  logsumexp(axes?: Axes, keepDims?: boolean): Value {
    return reduce("logsumexp", this, axes, keepDims);
  }
  argmax(axis: number): Value {
    return along("argmax", this, axis);
  }
  argmin(axis: number): Value {
    return along("argmin", this, axis);
  }

  /** One size may be -1. */
  reshape(shape: number[]): Value {
    return apply("reshape", [this], numbers(shape, "reshape: the sizes"));
  }
  flatten(startAxis = 0): Value {
    return along("flatten", this, startAxis);
  }
  permute(axes: number[]): Value {
    return apply("permute", [this], numbers(axes, "permute: the axes"));
  }
  transpose(a: number, b: number): Value {
    return apply(
      "transpose",
      [this],
      [a, b].map((axis) => number(axis, "transpose: an axis")),
    );
  }
  squeeze(axis: number): Value {
    return along("squeeze", this, axis);
  }
  unsqueeze(axis: number): Value {
    return along("unsqueeze", this, axis);
  }
  expand(shape: number[]): Value {
    return apply("expand", [this], numbers(shape, "expand: the sizes"));
  }
  flip(axes: Axes): Value {
    return apply("flip", [this], numbers(axes, "flip: the axes"));
  }
  /** Python's start:end:step along one axis. */
  slice(axis: number, start: number, end?: number, step = 1): Value {
    const range = [number(start, "slice: start"), ...optional(end, "slice: end"), number(step, "slice: step")];
    return apply("slice", [this], [number(axis, "slice: the axis"), ...range]);
  }
  /** One [before, after] for each axis, first axis first. */
  pad(widths: [number, number][], value = 0): Value {
    const pairs = list(widths, "pad: widths").map((width) => pair(width, "pad: each width"));
    return apply("pad", [this], [pairs.length, ...pairs.flat(), number(value, "pad: value")]);
  }
  /** NumPy's take. An index out of range is an error if it is an input or a constant, and is clamped if computed. */
  take(indices: Value, axis = 0): Value {
    return apply("take", [this, indices], [number(axis, "take: the axis")]);
  }

  matmul(b: Value): Value {
    return apply("matmul", [this, b]);
  }
  /** Channels first, with PyTorch's weight layouts, as in every convolution. */
  conv1d(weight: Value, options?: ConvOptions): Value {
    return convolve("conv1d", this, weight, options);
  }
  conv2d(weight: Value, options?: ConvOptions): Value {
    return convolve("conv2d", this, weight, options);
  }
  convTranspose1d(weight: Value, options?: ConvOptions & { outputPadding?: number }): Value {
    return convolve("convTranspose1d", this, weight, options);
  }
  convTranspose2d(weight: Value, options?: ConvOptions & { outputPadding?: Pair }): Value {
    return convolve("convTranspose2d", this, weight, options);
  }
  maxPool2d(kernel: Pair, options: PoolOptions = {}): Value {
    return apply("maxPool2d", [this], pooling(kernel, options));
  }
  avgPool2d(kernel: Pair, options: PoolOptions & { countIncludePad?: boolean } = {}): Value {
    const { countIncludePad = true } = record(options, "the options");
    return apply("avgPool2d", [this], [...pooling(kernel, options), flag(countIncludePad, "countIncludePad")]);
  }

  /** Over the last axis; eps defaults to 1e-5. */
  layerNorm(options: { weight?: Value; bias?: Value; eps?: number } = {}): Value {
    const { weight, bias, eps = 1e-5 } = record(options, "the options");
    return apply("layerNorm", [this], [number(eps, "eps")], [weight, bias]);
  }
  /** Over the last axis; eps defaults to 1e-5. */
  rmsNorm(options: { weight?: Value; eps?: number } = {}): Value {
    const { weight, eps = 1e-5 } = record(options, "the options");
    return apply("rmsNorm", [this], [number(eps, "eps")], [weight]);
  }
  /** This is the query, [..., length, width]. An i32 mask keeps where not 0; an f32 mask is added. */
  attention(key: Value, value: Value, options: { mask?: Value; causal?: boolean; scale?: number } = {}): Value {
    const { mask, causal = false, scale } = record(options, "the options");
    return apply("attention", [this, key, value], [flag(causal, "causal"), ...optional(scale, "scale")], [mask]);
  }
  /** A scalar mean. These are logits, with the classes on the last axis; labels have the other axes. */
  crossEntropy(labels: Value): Value {
    return apply("crossEntropy", [this, labels]);
  }
  /** A scalar mean. These are logits. */
  binaryCrossEntropy(targets: Value): Value {
    return apply("binaryCrossEntropy", [this, targets]);
  }
  mse(targets: Value): Value {
    return apply("mse", [this, targets]);
  }
}
