// safetensors files. The core parses the header and converts the data, and the bytes stay in JavaScript's memory.
import * as check from "./check.js";
import { core, limits } from "./core/load.js";
import { RlxError } from "./errors.js";
import { bytesOf, fromWords, isInteger, sizeOf, toTensor } from "./tensor.js";
import type { Metadata, Tensor, TensorLike } from "./types.js";

export interface Entry {
  name: string;
  dtype: string;
  shape: number[];
  begin: number;
  end: number;
}

/** The tensors come in the order of their data, which has no gaps. */
export function parseSafetensorsHeader(json: Uint8Array): { tensors: Entry[]; metadata: Metadata; dataBytes: number } {
  const [entries, pairs] = core.parse_safetensors_header(json);
  const tensors = entries.map(([name, dtype, shape, begin, end]) => ({ name, dtype, shape, begin, end }));
  return { tensors, metadata: Object.fromEntries(pairs), dataBytes: tensors.at(-1)?.end ?? 0 };
}

/** Of tied weights, safetensors' `save_model` stores one. Its metadata maps each other name to that one. */
export function tiesOf(metadata: Metadata, names: string[]): [alias: string, stored: string][] {
  const stored = new Set(names);
  return Object.entries(metadata).filter(([key, value]) => stored.has(value) && !stored.has(key));
}

export function decodeTensor(name: string, dtype: string, shape: number[], bytes: Uint8Array): Tensor {
  const words = new Uint32Array(sizeOf(shape));
  return fromWords(words, shape, core.decode_tensor(name, dtype, bytes, words));
}

export function readSafetensors(given: Uint8Array | ArrayBuffer): {
  tensors: Record<string, Tensor>;
  metadata: Metadata;
} {
  const file = check.bytes(given);
  const length = file.length < 8 ? Infinity : Number(new DataView(file.buffer, file.byteOffset).getBigUint64(0, true));
  if (8 + length > file.length) {
    const start = JSON.stringify(new TextDecoder().decode(file.slice(0, 40)));
    throw new RlxError(
      "format",
      `not a safetensors file, or a cut-off one: its ${file.length} bytes start with ${start}`,
    );
  }
  const { tensors, metadata, dataBytes } = parseSafetensorsHeader(file.subarray(8, 8 + length));
  const data = file.subarray(8 + length);
  if (data.length !== dataBytes) {
    const cut = tensors.find(({ end }) => end > data.length);
    const fault = cut ? `is cut off in the tensor "${cut.name}"` : "goes on past its last tensor";
    throw new RlxError(
      "format",
      `the file ${fault}: it has ${data.length} bytes of data, and should have ${dataBytes}`,
    );
  }
  const decode = ({ name, dtype, shape, begin, end }: Entry) => [
    name,
    decodeTensor(name, dtype, shape, data.subarray(begin, end)),
  ];
  return { tensors: Object.fromEntries(tensors.map(decode)), metadata };
}

const byName = ([a]: [string, unknown], [b]: [string, unknown]) => (a < b ? -1 : 1);

/** Integers are written as I32, or with `wide` as I64, which PyTorch's counters are. */
export function writeSafetensors(
  tensors: Record<string, TensorLike>,
  metadata: Metadata = {},
  wide = false,
): Uint8Array {
  const notes = Object.entries(check.record(metadata, "the metadata")).sort(byName);
  for (const [key, value] of notes) check.text(value, `the metadata "${key}"`);
  const parts = Object.entries(check.record(tensors, "the tensors"))
    .sort(byName)
    .map(([name, given]) => {
      if (name === "__metadata__") throw new RlxError("argument", `the format keeps the name "${name}" for itself`);
      const tensor = toTensor(given, `the tensor "${name}"`);
      const dtype = isInteger(tensor) ? (wide ? "I64" : "I32") : "F32";
      const bytes = dtype === "I64" ? new Uint8Array(BigInt64Array.from(tensor.data, BigInt).buffer) : bytesOf(tensor);
      return { name, dtype, shape: tensor.shape, bytes };
    });
  // The widest go first, so that every tensor is aligned.
  parts.sort((a, b) => Number(b.dtype === "I64") - Number(a.dtype === "I64"));

  let size = 0;
  const entries: [string, unknown][] = parts.map(({ name, dtype, shape, bytes }) => [
    name,
    { dtype, shape, data_offsets: [size, (size += bytes.length)] },
  ]);
  if (notes.length > 0) entries.unshift(["__metadata__", Object.fromEntries(notes)]);
  const json = JSON.stringify(Object.fromEntries(entries));
  // JSON.stringify escapes half a surrogate pair, and no reader of the format takes that.
  if (/(^|[^\\])(\\\\)*\\ud[89a-f]/.test(json))
    throw new RlxError("argument", "a name or the metadata is not valid Unicode");
  const header = new TextEncoder().encode(json);
  const length = Math.ceil(header.length / 8) * 8;
  if (length > limits.headerBytes) {
    throw new RlxError("limit", `the names and metadata take ${length} bytes, past the limit of ${limits.headerBytes}`);
  }

  const file = new Uint8Array(8 + length + size).fill(32, 8, 8 + length);
  new DataView(file.buffer).setUint32(0, length, true);
  file.set(header, 8);
  parts.reduce((offset, { bytes }) => (file.set(bytes, offset), offset + bytes.length), 8 + length);
  return file;
}
