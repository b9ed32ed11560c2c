// The options that several operations share, and their defaults. The core checks their types.
import * as check from "../check.js";
import type { Value } from "./value.js";

export type Axes = number | number[];
export type Pair = number | [number, number];
export type Reduction = "mean" | "sum" | "none";

export interface ConvOptions {
  bias?: Value;
  stride?: Pair;
  /** "same" keeps the size, and needs a stride of 1. */
  padding?: Pair | "same";
  dilation?: Pair;
  groups?: number;
}

export interface PoolOptions {
  stride?: Pair;
  padding?: Pair;
  ceilMode?: boolean;
}

/** @internal */
export function convolution(call: string, options: Omit<ConvOptions, "bias"> & { outputPadding?: Pair }) {
  check.options(options, call, "bias stride padding dilation outputPadding groups");
  const { stride = 1, padding = 0, dilation = 1, outputPadding = 0, groups = 1 } = options;
  const samePadding = padding === "same";
  return { stride, padding: samePadding ? 0 : padding, dilation, outputPadding, groups, samePadding };
}

/** @internal */
export function pooling(call: "maxPool2d" | "avgPool2d", kernel: Pair, options: PoolOptions) {
  const usual = "stride padding ceilMode";
  check.spelling(options, `${usual} countIncludePad`);
  check.fields(options, call, call === "avgPool2d" ? `${usual} countIncludePad` : usual);
  const { stride = kernel, padding = 0, ceilMode = false } = options;
  return { kernel, stride, padding, ceilMode };
}
