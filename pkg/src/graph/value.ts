// One method for each operation, which fills in its defaults. src/ops/table.rs has their definitions.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { watchArguments } from "../ignored.js";
import type { DType } from "../types.js";
import type { Axes, ConvOptions, Pair, PoolOptions, Reduction } from "./attributes.js";
import { convolution, pooling } from "./attributes.js";
import { FORMS } from "./forms.js";
import { checkNumbers } from "./slips.js";
import { type AttributesOf, type InputsOf, type Row, Trace } from "./trace.js";

/** PyTorch's promotion: i32 with f32, or with a fractional number, gives f32. `div` and `mean` always give f32. */
export type Operand = Value | number;

/** The rows of the table that take these inputs, and no attributes but these. */
type RowsOf<Inputs, Attributes = object> = {
  [Name in Row]: [Inputs, Attributes] extends [InputsOf<Name>, AttributesOf<Name>] ? Name : never;
}[Row];

function several<Name extends Row>(name: Name, inputs: InputsOf<Name>, attributes: AttributesOf<Name>): Value[] {
  return Trace.current(name).addSeveral(name, inputs, attributes);
}

function apply<Name extends Row>(name: Name, inputs: InputsOf<Name>, attributes: AttributesOf<Name>): Value {
  return several(name, inputs, attributes)[0];
}

function unary(name: RowsOf<[Value]>, x: Value): Value {
  return apply(name, [x], {});
}

function binary(name: RowsOf<[Value, Value]>, a: Value, b: Operand): Value {
  checkNumbers(name, [b]);
  return apply(name, [a, Trace.current(name).operand(b, a)], {});
}

function reduce(name: RowsOf<[Value], AttributesOf<"sum">>, x: Value, axes: Axes = [], keepDims = false): Value {
  return apply(name, [x], { axes, keepDims });
}

function convolve(
  name: RowsOf<InputsOf<"conv2d">, AttributesOf<"conv2d">>,
  x: Value,
  weight: Value,
  options: ConvOptions = {},
): Value {
  const attributes = { options: convolution(name, options) };
  return apply(name, [x, weight, options.bias], attributes);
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

  /** @internal JavaScript would make NaN of `x * 2`. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint !== "number") return this.toString();
    throw new RlxError("argument", "a Value is not a number: in place of operators such as * and <, use mul and lt");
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
  /** Rounded down, and exact for i32. */
  floorDiv(b: Operand): Value {
    return binary("floorDiv", this, b);
  }
  /** It has the sign of `b`. */
  remainder(b: Operand): Value {
    return binary("remainder", this, b);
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
    return unary("isNan", this);
  }
  neg(): Value {
    return unary("neg", this);
  }
  abs(): Value {
    return unary("abs", this);
  }
  sign(): Value {
    return unary("sign", this);
  }
  floor(): Value {
    return unary("floor", this);
  }
  ceil(): Value {
    return unary("ceil", this);
  }
  round(): Value {
    return unary("round", this);
  }
  exp(): Value {
    return unary("exp", this);
  }
  log(): Value {
    return unary("log", this);
  }
  sqrt(): Value {
    return unary("sqrt", this);
  }
  rsqrt(): Value {
    return unary("rsqrt", this);
  }
  square(): Value {
    return unary("square", this);
  }
  sin(): Value {
    return unary("sin", this);
  }
  cos(): Value {
    return unary("cos", this);
  }
  tan(): Value {
    return unary("tan", this);
  }
  atan(): Value {
    return unary("atan", this);
  }
  log1p(): Value {
    return unary("log1p", this);
  }
  expm1(): Value {
    return unary("expm1", this);
  }
  erf(): Value {
    return unary("erf", this);
  }
  detach(): Value {
    return unary("detach", this);
  }
  /** Either bound may be null. */
  clamp(min: number | null, max: number | null = null): Value {
    check.expect(min !== null || max !== null, "clamp: min or max", "a number", null);
    return apply("clamp", [this], { min: min ?? -Infinity, max: max ?? Infinity });
  }
  cast(dtype: DType): Value {
    return apply("cast", [this], { dtype });
  }

  relu(): Value {
    return unary("relu", this);
  }
  sigmoid(): Value {
    return unary("sigmoid", this);
  }
  tanh(): Value {
    return unary("tanh", this);
  }
  silu(): Value {
    return unary("silu", this);
  }
  /** It is the identity where `beta` times the input is above `threshold`. */
  softplus(beta = 1, threshold = 20): Value {
    if (beta === 1 && threshold === 20) return unary("softplus", this);
    const scaled = this.mul(check.number(beta, "softplus: beta"));
    return apply("where", [scaled.gt(threshold), this, scaled.softplus().div(beta)], {});
  }
  leakyRelu(slope = 0.01): Value {
    return apply("leakyRelu", [this], { slope });
  }
  elu(alpha = 1): Value {
    return apply("elu", [this], { alpha });
  }
  gelu(approximate: "none" | "tanh" = "none"): Value {
    return apply("gelu", [this], { tanh: check.oneOf(approximate, "gelu: approximate", ["none", "tanh"]) === "tanh" });
  }
  /** The axis defaults to the last. */
  softmax(axis = -1): Value {
    return apply("softmax", [this], { axis });
  }
  /** The axis defaults to the last. */
  logSoftmax(axis = -1): Value {
    return apply("logSoftmax", [this], { axis });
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
  prod(axes?: Axes, keepDims?: boolean): Value {
    return reduce("prod", this, axes, keepDims);
  }
  /** The L2 norm, whose gradient at zero is zero. */
  norm(axes?: Axes, keepDims?: boolean): Value {
    return reduce("norm", this, axes, keepDims);
  }
  /** `correction` defaults to 1. */
  variance(axes: Axes = [], keepDims = false, correction = 1): Value {
    return apply("variance", [this], { axes, keepDims, correction });
  }
  std(axes: Axes = [], keepDims = false, correction = 1): Value {
    return apply("std", [this], { axes, keepDims, correction });
  }
  /** Without an axis, the position among all the elements. */
  argmax(axis?: number, keepDims = false): Value {
    return apply("argmaxWith", [this], { axis, keepDims });
  }
  argmin(axis?: number, keepDims = false): Value {
    return apply("argminWith", [this], { axis, keepDims });
  }
  cumsum(axis: number): Value {
    return apply("cumsum", [this], { axis });
  }
  /** Stable, with NaN as the largest. The axis defaults to the last. */
  sort(axis = -1, descending = false): { values: Value; indices: Value } {
    const [values, indices] = several("sort", [this], { axis, descending });
    return { values, indices };
  }
  /** The `k` largest, largest first, or else the smallest. The axis defaults to the last. */
  topk(k: number, axis = -1, largest = true): { values: Value; indices: Value } {
    const [values, indices] = several("topk", [this], { k, axis });
    if (check.flag(largest, "topk: largest")) return { values, indices };
    const rising = this.sort(axis);
    return { values: rising.values.slice(axis, 0, k), indices: rising.indices.slice(axis, 0, k) };
  }

  /** One size may be -1. */
  reshape(shape: number[]): Value {
    return apply("reshape", [this], { shape });
  }
  flatten(startAxis = 0, endAxis = -1): Value {
    return apply("flattenWith", [this], { startAxis, endAxis });
  }
  permute(axes: number[]): Value {
    return apply("permute", [this], { axes });
  }
  transpose(a: number, b: number): Value {
    return apply("transpose", [this], { a, b });
  }
  squeeze(axis: number, ...others: number[]): Value {
    const squeezed = apply("squeeze", [this], { axis });
    const [next, ...rest] = others.filter((other) => other !== undefined);
    if (next === undefined) return squeezed;
    const rank = this.shape.length;
    // The axes after one that has gone move down.
    const moved = (other: number) => {
      check.expect(Number.isInteger(other) && other >= -rank && other < rank, "squeeze: each axis", "in range", other);
      const place = (other + rank) % rank;
      return place > (axis + rank) % rank ? place - (rank - squeezed.shape.length) : place;
    };
    return squeezed.squeeze(moved(next), ...rest.map(moved));
  }
  unsqueeze(axis: number): Value {
    return apply("unsqueeze", [this], { axis });
  }
  expand(shape: number[]): Value {
    return apply("expand", [this], { shape });
  }
  flip(axes: Axes): Value {
    return apply("flip", [this], { axes });
  }
  /** Python's start:end:step along one axis. */
  slice(axis: number, start: number, end?: number, step = 1): Value {
    return apply("slice", [this], { axis, start, end, step });
  }
  /** Into parts of one size, of which the last may be smaller, or of the sizes in a list. */
  split(sizes: number | number[], axis = 0): Value[] {
    if (typeof sizes === "number") return several("split", [this], { size: sizes, axis });
    return several("splitWith", [this], { sizes, axis });
  }
  /** Into at most `count` parts of one size, of which the last may be smaller. */
  chunk(count: number, axis = 0): Value[] {
    return several("chunk", [this], { count, axis });
  }
  tile(repeats: number[]): Value {
    return apply("tile", [this], { repeats });
  }
  roll(shift: number, axis: number): Value {
    return apply("roll", [this], { shift, axis });
  }
  tril(diagonal = 0): Value {
    return apply("tril", [this], { diagonal });
  }
  triu(diagonal = 0): Value {
    return apply("triu", [this], { diagonal });
  }
  /** One [before, after] for each axis, first axis first. */
  pad(widths: [number, number][], valueOrMode: number | "reflect" | "replicate" | "circular" = 0): Value {
    check.list(widths, "pad: widths");
    if (typeof valueOrMode === "string") return apply("padWith", [this], { widths, mode: valueOrMode });
    return apply("pad", [this], { widths, value: valueOrMode });
  }

  /** NumPy's take. An index out of range is an error if it is an input or a constant, and is clamped if computed. */
  take(indices: Value, axis = 0): Value {
    return apply("take", [this, indices], { axis });
  }
  gather(axis: number, indices: Value): Value {
    return apply("gather", [this, indices], { axis });
  }
  /** Where indices repeat, the last wins, on every backend. */
  scatter(axis: number, indices: Value, source: Value): Value {
    return apply("scatter", [this, indices, source], { axis });
  }
  scatterAdd(axis: number, indices: Value, source: Value): Value {
    return apply("scatterAdd", [this, indices, source], { axis });
  }
  /** f32, along a new last axis. */
  oneHot(classes: number): Value {
    return apply("oneHot", [this], { classes });
  }

  matmul(b: Value): Value {
    return apply("matmul", [this, b], {});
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
    return apply("maxPool2d", [this], pooling("maxPool2d", kernel, options));
  }
  avgPool2d(kernel: Pair, options: PoolOptions & { countIncludePad?: boolean } = {}): Value {
    const { countIncludePad = true } = check.record(options, "the options");
    return apply("avgPool2d", [this], { ...pooling("avgPool2d", kernel, options), countIncludePad });
  }
  adaptiveAvgPool2d(size: Pair): Value {
    return apply("adaptiveAvgPool2d", [this], { size });
  }
  /** Resizes [n, c, h, w] to a height and a width. The mode defaults to "nearest". */
  interpolate(
    size: [number, number],
    options: { mode?: "nearest" | "bilinear" | "bicubic"; alignCorners?: boolean; antialias?: boolean } = {},
  ): Value {
    check.only(options, "mode alignCorners antialias");
    const { mode = "nearest", alignCorners = false, antialias = false } = options;
    return apply("interpolate", [this], { size, mode, alignCorners, antialias });
  }
  /** Reads [n, c, h, w] at the places of `grid`, [n, rows, columns, 2]: x and then y, from -1 to 1. */
  gridSample(
    grid: Value,
    options: { mode?: "nearest" | "bilinear"; padding?: "zeros" | "border"; alignCorners?: boolean } = {},
  ): Value {
    check.only(options, "mode padding alignCorners");
    const { mode = "bilinear", padding = "zeros", alignCorners = false } = options;
    return apply("gridSample", [this, grid], { mode, padding, alignCorners });
  }

  /** To an L2 norm of 1 along an axis, which defaults to 1. */
  normalize(axis = 1): Value {
    return apply("normalize", [this], { axis });
  }
  /** Over the last axis; eps defaults to 1e-5. */
  layerNorm(options: { weight?: Value; bias?: Value; eps?: number } = {}): Value {
    const { weight, bias, eps = 1e-5 } = check.fields(options, "layerNorm", "weight bias eps");
    return apply("layerNorm", [this, weight, bias], { eps });
  }
  /** Over the last axis; eps defaults to 1e-5, which is not PyTorch's default. */
  rmsNorm(options: { weight?: Value; eps?: number } = {}): Value {
    const { weight, eps = 1e-5 } = check.fields(options, "rmsNorm", "weight eps");
    return apply("rmsNorm", [this, weight], { eps });
  }
  /**
   * This is the query, [..., length, width]. An i32 mask keeps where not 0; an f32 mask is added. Key and value may
   * have fewer heads than the query. `dropout` drops that share of the probabilities, in training or not.
   */
  attention(
    key: Value,
    value: Value,
    options: { mask?: Value; causal?: boolean; scale?: number; dropout?: number } = {},
  ): Value {
    const {
      mask,
      causal = false,
      scale,
      dropout = 0,
    } = check.fields(options, "attention", "mask causal scale dropout");
    return apply("attentionWith", [this, key, value, mask], { causal, scale, dropout });
  }

  /**
   * These are logits, with the classes on the last axis. Labels are class numbers, or probabilities in the logits'
   * shape. A label of `ignoreIndex` (-100) is left out. In every loss, the reduction defaults to "mean".
   */
  crossEntropy(
    labels: Value,
    options: { weight?: Value; labelSmoothing?: number; ignoreIndex?: number; reduction?: Reduction } = {},
  ): Value {
    check.options(options, "crossEntropy", "weight labelSmoothing ignoreIndex reduction");
    const { weight, labelSmoothing = 0, ignoreIndex = -100, reduction = "mean" } = options;
    return apply("crossEntropyWith", [this, labels, weight], { labelSmoothing, ignoreIndex, reduction });
  }
  /** These are logits. */
  binaryCrossEntropy(targets: Value, options: { posWeight?: Value; reduction?: Reduction } = {}): Value {
    const { posWeight, reduction = "mean" } = check.options(options, "binaryCrossEntropy", "posWeight reduction");
    return apply("binaryCrossEntropyWith", [this, targets, posWeight], { reduction });
  }
  mse(targets: Value, options: { reduction?: Reduction } = {}): Value {
    const { reduction = "mean" } = check.options(options, "mse", "reduction");
    return apply("mseWith", [this, targets], { reduction });
  }
  l1(targets: Value, options: { reduction?: Reduction } = {}): Value {
    const { reduction = "mean" } = check.only(options, "reduction");
    return apply("l1", [this, targets], { reduction });
  }
  huber(targets: Value, options: { delta?: number; reduction?: Reduction } = {}): Value {
    const { delta = 1, reduction = "mean" } = check.only(options, "delta reduction");
    return apply("huber", [this, targets], { delta, reduction });
  }
}

// prettier-ignore
watchArguments(Value.prototype, {
  clamp: 2, softplus: 2, leakyRelu: 1, elu: 1, gelu: 1, softmax: 1, logSoftmax: 1,
  sum: 2, mean: 2, max: 2, min: 2, logsumexp: 2, prod: 2, norm: 2, variance: 3, std: 3, argmax: 2, argmin: 2,
  sort: 2, topk: 3, flatten: 2, squeeze: Infinity, slice: 4, split: 2, chunk: 2, tril: 1, triu: 1, pad: 2, take: 2,
  conv1d: 2, conv2d: 2, convTranspose1d: 2, convTranspose2d: 2, maxPool2d: 2, avgPool2d: 2, interpolate: 2, gridSample: 2,
  normalize: 1, layerNorm: 1, rmsNorm: 1, attention: 3, crossEntropy: 2, binaryCrossEntropy: 2, mse: 2, l1: 2, huber: 2,
}, FORMS);
