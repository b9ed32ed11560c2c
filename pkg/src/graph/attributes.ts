// Options as flat lists of numbers, which src/web/attributes.rs reads back. An array follows its length.
import * as check from "../check.js";
import type { Value } from "./value.js";

export type Axes = number | number[];
export type Pair = number | [number, number];

export interface ConvOptions {
  bias?: Value;
  stride?: Pair;
  padding?: Pair;
  dilation?: Pair;
  groups?: number;
}

export interface PoolOptions {
  stride?: Pair;
  padding?: Pair;
  ceilMode?: boolean;
}

/** @internal */
export const flag = (value: boolean, name: string): number => Number(check.flag(value, name));

/** @internal */
export function numbers(values: Axes, name: string): number[] {
  const all = typeof values === "number" ? [values] : check.list(values, name);
  return [all.length, ...all.map((value) => check.number(value, `each of ${name}`))];
}

/** @internal */
export function pair(value: Pair, name: string): number[] {
  const both = typeof value === "number" ? [value, value] : value;
  check.expect(Array.isArray(both) && both.length === 2, name, "a number or a pair of numbers", value);
  return numbers(both, name);
}

/** @internal */
export function optional(value: number | undefined, name: string): number[] {
  return value === undefined ? [0] : [1, check.number(value, name)];
}

/** @internal */
export function convolution(options: Omit<ConvOptions, "bias"> & { outputPadding?: Pair }): number[] {
  const {
    stride = 1,
    padding = 0,
    dilation = 1,
    outputPadding = 0,
    groups = 1,
  } = check.options(options, "bias stride padding dilation outputPadding groups");
  const pairs = Object.entries({ stride, padding, dilation, outputPadding }).map(([name, value]) => pair(value, name));
  return [...pairs.flat(), check.number(groups, "groups")];
}

/** @internal */
export function pooling(kernel: Pair, options: PoolOptions): number[] {
  const {
    stride = kernel,
    padding = 0,
    ceilMode = false,
  } = check.options(options, "stride padding ceilMode countIncludePad");
  return [
    ...pair(kernel, "kernel"),
    ...pair(stride, "stride"),
    ...pair(padding, "padding"),
    flag(ceilMode, "ceilMode"),
  ];
}
