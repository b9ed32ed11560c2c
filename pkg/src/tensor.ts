// From the arrays that callers pass to the 32-bit words that the core takes.
import * as check from "./check.js";
import { limits } from "./core/load.js";
import { RlxError } from "./errors.js";
import { warnOnce } from "./ignored.js";
import type { DType, Tensor, TensorLike } from "./types.js";

/** A checked tensor, still in the caller's array where that is a typed one. */
export interface Given {
  data: Exclude<TensorLike["data"], BigInt64Array | number[]>;
  shape: number[];
}

const TYPED = [Float32Array, Int32Array, Uint8Array, Float64Array, Uint8ClampedArray];
const OTHER_INTEGERS = [BigInt64Array, Uint32Array, Int16Array, Uint16Array, Int8Array];

export const sizeOf = (shape: readonly number[]): number => shape.reduce((size, length) => size * length, 1);
export const sameShape = (a: readonly number[], b: readonly number[]): boolean =>
  a.length === b.length && a.every((length, axis) => length === b[axis]);
export const isInteger = ({ data }: Given): boolean => !(data instanceof Float32Array || data instanceof Float64Array);
export const isIntegerType = (dtype: DType): boolean => check.oneOf(dtype, "dtype", ["f32", "i32"]) === "i32";
export const wordsOf = ({ data }: Tensor): Uint32Array => new Uint32Array(data.buffer, data.byteOffset, data.length);
export const bytesOf = ({ data }: Tensor): Uint8Array => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

export function fromWords(words: Uint32Array, shape: readonly number[], integer: boolean): Tensor {
  const data = new (integer ? Int32Array : Float32Array)(words.buffer as ArrayBuffer, words.byteOffset, words.length);
  return { data, shape: [...shape] };
}

/** Checked here as well as in the core, because a size past 2³² would wrap on its way there. */
export function checkShape(given: readonly number[], name: string): number[] {
  const shape = check.list(given, name);
  const sound = shape.every((length) => Number.isInteger(length) && length >= 0);
  check.expect(sound, name, "a list of whole numbers, 0 or more", shape);
  if (shape.length > limits.rank) {
    throw new RlxError("limit", `${name} has ${shape.length} axes, past the limit of ${limits.rank}`);
  }
  if (shape.reduce((size, length) => size * (length || 1), 4) > limits.tensorBytes) {
    throw new RlxError(
      "limit",
      `${name} ${check.show(shape)} is past the limit of ${limits.tensorBytes} bytes a tensor`,
    );
  }
  return shape;
}

function toIntegers(data: ArrayLike<number | bigint>, name: string): Int32Array {
  const integers = new Int32Array(data.length);
  for (let at = 0; at < data.length; at++) {
    const value = Number(data[at]);
    integers[at] = value;
    if (integers[at] !== value)
      check.expect(false, `each value of ${name}`, "a whole number that fits in i32", data[at]);
  }
  return integers;
}

/** A data set is only ever used in pieces, so the limit on a tensor's size applies to its examples. */
export function checkTensor(tensor: TensorLike, name: string, batched = false): Given {
  check.expect(typeof tensor === "object" && tensor !== null, name, "a tensor, { data, shape }", tensor);
  const [{ data }, place] = [tensor, `the shape of ${name}`];
  const shape = check.list(tensor.shape, place);
  checkShape(batched && Number.isInteger(shape[0]) && shape[0] > 1 ? [1, ...shape.slice(1)] : shape, place);
  let typed = data as Given["data"];
  if (Array.isArray(data)) {
    const odd = data.findIndex((value) => typeof value !== "number");
    if (odd >= 0) check.number(data[odd], `each value of ${name}`);
    // Doubles, so that whole numbers past 2²⁴ stay exact for a model that takes i32.
    typed = new Float64Array(data);
  } else if (!TYPED.some((type) => data instanceof type)) {
    const integers = OTHER_INTEGERS.some((type) => data instanceof type);
    check.expect(integers, `the data of ${name}`, "a typed array or a flat array of numbers", data);
    typed = toIntegers(data, name);
  }
  if (typed.length !== sizeOf(shape)) {
    const needs = `shape ${check.show(shape)}, which needs ${sizeOf(shape)} values`;
    throw new RlxError("shape", `${name} has ${needs}, but its data has ${typed.length}`);
  }
  const given = { data: typed, shape };
  const { dtype } = tensor as { dtype?: unknown };
  if (dtype !== undefined && /^[ui]/.test(String(dtype)) !== isInteger(given)) {
    warnOnce(`the "dtype" of a tensor is ignored: the type of its array decides, and a plain array is f32`);
  }
  return given;
}

/** Shares the data when it has the right type already. */
export function cast(given: Given, name: string, integer = isInteger(given)): Tensor {
  const { data, shape } = given;
  if (!integer) return { data: data instanceof Float32Array ? data : new Float32Array(data), shape };
  if (data instanceof Int32Array) return { data, shape };
  return { data: isInteger(given) ? new Int32Array(data) : toIntegers(data, name), shape };
}

export function toTensor(tensor: TensorLike, name: string, integer?: boolean): Tensor {
  return cast(checkTensor(tensor, name), name, integer);
}

/** A view of some of the first axis. */
export function rowsOf({ data, shape: [rows, ...rest] }: Given, start: number, count: number): Given {
  const [width, end] = [sizeOf(rest), Math.min(start + count, rows)];
  return { data: data.subarray(start * width, end * width), shape: [end - start, ...rest] };
}
