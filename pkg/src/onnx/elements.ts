// ONNX's element types, and the decoding of a file's tensors.
import { show } from "../check.js";
import { RlxError } from "../errors.js";
import { checkShape, sizeOf } from "../tensor.js";
import type { FileTensor } from "./proto.js";

export interface Element {
  /** As safetensors names it, which is how the core takes weights. */
  name: string;
  /** A half for the 4-bit types, whose offsets may end in a half too. */
  bytes: number;
  /** Bools and all integers are i32 on the device, and all floats are f32. */
  integer: boolean;
  read(view: DataView, offset: number): number;
  /** What a cast to this type makes of a number. */
  fit(value: number): number;
  /** Set for a sequence, to the type of its tensors. */
  item?: Element;
}

function fromHalf(bits: number): number {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

const fromBrainHalf = (bits: number) => new Float32Array(Uint32Array.of(bits << 16).buffer)[0];
const float = (name: string, bytes: number, read: Element["read"], fit = Math.fround): Element => ({
  name,
  bytes,
  integer: false,
  read,
  fit,
});
const integer = (name: string, bytes: number, read: Element["read"], fit: Element["fit"]): Element => ({
  name,
  bytes,
  integer: true,
  read,
  fit,
});
/** A double holds every size exactly, and keeps a stand-in for "the end", such as 2⁶³ - 1, larger than any size. */
const wide = (value: number) => Math.trunc(value) || 0;
const nibble = (view: DataView, at: number) => (view.getUint8(Math.floor(at)) >> (at % 1 ? 4 : 0)) & 15;
const signedNibble = (value: number) => (value << 28) >> 28;

export const FLOAT = float("F32", 4, (view, at) => view.getFloat32(at, true));
export const INT64 = integer("I64", 8, (view, at) => Number(view.getBigInt64(at, true)), wide);
export const BOOL = integer(
  "BOOL",
  1,
  (view, at) => Number(view.getUint8(at) > 0),
  (value) => Number(value !== 0),
);

/** By TensorProto.DataType. */
export const ELEMENTS: Record<number, Element | undefined> = {
  1: FLOAT,
  2: integer(
    "U8",
    1,
    (view, at) => view.getUint8(at),
    (value) => value & 0xff,
  ),
  3: integer(
    "I8",
    1,
    (view, at) => view.getInt8(at),
    (value) => (value << 24) >> 24,
  ),
  4: integer(
    "U16",
    2,
    (view, at) => view.getUint16(at, true),
    (value) => value & 0xffff,
  ),
  5: integer(
    "I16",
    2,
    (view, at) => view.getInt16(at, true),
    (value) => (value << 16) >> 16,
  ),
  6: integer(
    "I32",
    4,
    (view, at) => view.getInt32(at, true),
    (value) => value | 0,
  ),
  7: INT64,
  9: BOOL,
  10: float("F16", 2, (view, at) => fromHalf(view.getUint16(at, true))),
  11: float(
    "F64",
    8,
    (view, at) => view.getFloat64(at, true),
    (value) => value,
  ),
  12: integer(
    "U32",
    4,
    (view, at) => view.getUint32(at, true),
    (value) => value >>> 0,
  ),
  13: integer("U64", 8, (view, at) => Number(view.getBigUint64(at, true)), wide),
  16: float("BF16", 2, (view, at) => fromBrainHalf(view.getUint16(at, true))),
  21: integer("U4", 0.5, nibble, (value) => value & 15),
  22: integer("I4", 0.5, (view, at) => signedNibble(nibble(view, at)), signedNibble),
};

export const UINT8 = ELEMENTS[2]!;
export const INT32 = ELEMENTS[6]!;

/** The least and the greatest value of an integer type. */
export function limitsOf({ bytes, fit }: Element): [number, number] {
  const span = 256 ** bytes;
  return fit(-1) < 0 ? [-span / 2, span / 2 - 1] : [0, span - 1];
}

/** Whether it is a type in which quantised tensors are held. */
export const isCode = (type: Element): boolean => type.integer && type.bytes <= 2 && type !== BOOL;

const KINDS: Record<string, string> = { F: "float", BF: "bfloat", I: "int", U: "uint", BOOL: "bool" };

/** The type's usual name, such as "int64" or "float16". */
export const usualName = ({ name }: Element): string => name.replace(/\D+/, (kind) => KINDS[kind]);

const OTHER_TYPES: Record<number, string> = { 8: "string", 14: "complex64", 15: "complex128" };

/** For a type that `ELEMENTS` lacks. */
export const describeType = (type: number): string =>
  OTHER_TYPES[type] ?? (type >= 17 && type <= 20 ? "float8" : `number ${type}`);

/** How many bytes the tensor's shape and type call for. */
export function byteLength({ name, shape, type }: FileTensor): number {
  if (shape.some((size) => size < 0)) throw new RlxError("format", `the tensor "${name}" has shape ${show(shape)}`);
  return Math.ceil(sizeOf(checkShape(shape, `the tensor "${name}"`)) * ELEMENTS[type]!.bytes);
}

function checkLength(tensor: FileTensor, found: number): void {
  const { bytes } = ELEMENTS[tensor.type]!;
  if (found * bytes === byteLength(tensor)) return;
  const needs = `shape ${show(tensor.shape)}, which needs ${sizeOf(tensor.shape)} values`;
  throw new RlxError("format", `the tensor "${tensor.name}" has ${needs}, but its data has ${found}`);
}

/** The elements, little-endian. The varints of a type of up to 16 bits are its bit patterns. */
export function bytesOfTensor(tensor: FileTensor): Uint8Array {
  const { bytes: size } = ELEMENTS[tensor.type]!;
  const asPatterns = size <= 2 && tensor.integers.length > 0;
  const Patterns = size === 2 ? Uint16Array : Uint8Array;
  const bytes = asPatterns ? new Uint8Array(new Patterns(tensor.integers).buffer) : tensor.bytes;
  checkLength(tensor, bytes.length / size);
  return bytes;
}

/** A function that gives the element at a flat position. */
export function readerOf(tensor: FileTensor): (at: number) => number {
  const element = ELEMENTS[tensor.type]!;
  if (element.integer && element.bytes >= 1 && tensor.integers.length > 0) {
    checkLength(tensor, tensor.integers.length);
    return (at) => element.fit(tensor.integers[at]);
  }
  const bytes = bytesOfTensor(tensor);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return (at) => element.read(view, at * element.bytes);
}

export function numbersOfTensor(tensor: FileTensor): Float64Array {
  const read = readerOf(tensor);
  return new Float64Array(sizeOf(tensor.shape)).map((_, at) => read(at));
}
