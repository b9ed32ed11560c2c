// Writes the parts of onnx.proto that an export needs. Weights are copied once, straight into the file.
import { PbfWriter } from "pbf";
import { RlxError } from "../errors.js";
import { sizeOf } from "../tensor.js";
import { type Attribute, type Body, type Element, type Node, TYPE_NUMBERS } from "./builder.js";

/** The first with Gelu. onnxruntime reads it from version 1.17 on. */
const OPSET = 20;
const IR_VERSION = 9;
/** Protocol buffers' limit on a message. */
const MOST_BYTES = 2 ** 31 - 1;
const LENGTH_DELIMITED = 2;
const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, graph: 5, floats: 6, ints: 7, strings: 8 };
const ELEMENT_BYTES: Record<Element, number> = { float: 4, int32: 4, int64: 8, bool: 1 };

export interface FilePort {
  name: string;
  type: Element;
  /** An open axis has a name. */
  shape: (number | string)[];
}

export interface FileTensor {
  name: string;
  type: Element;
  shape: number[];
  values(): ArrayLike<number>;
}

export interface FileGraph {
  nodes: Node[];
  initializers: FileTensor[];
  inputs: FilePort[];
  outputs: FilePort[];
}

function encoded(write: (pbf: PbfWriter) => void): Uint8Array {
  const pbf = new PbfWriter();
  write(pbf);
  return pbf.finish();
}

const nested = (pbf: PbfWriter, field: number, write: () => void) => pbf.writeMessage(field, write, undefined);

/** The start of a field whose `length` bytes follow. */
function begin(pbf: PbfWriter, field: number, length: number): void {
  pbf.writeTag(field, LENGTH_DELIMITED);
  pbf.writeVarint(length);
}

function writeAttribute(pbf: PbfWriter, name: string, value: Attribute): void {
  pbf.writeStringField(1, name);
  if (typeof value === "number") {
    pbf.writeVarintField(3, value);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.int);
  } else if (typeof value === "string") {
    pbf.writeStringField(4, value);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.string);
  } else if ("float" in value) {
    pbf.writeFloatField(2, value.float);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.float);
  } else if ("graph" in value) {
    nested(pbf, 6, () => writeStructure(pbf, name, value.graph));
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.graph);
  } else if ("floats" in value) {
    for (const item of value.floats) pbf.writeFloatField(7, item);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.floats);
  } else if ("strings" in value) {
    for (const item of value.strings) pbf.writeStringField(9, item);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.strings);
  } else {
    for (const item of value) pbf.writeVarintField(8, item);
    pbf.writeVarintField(20, ATTRIBUTE_TYPES.ints);
  }
}

function writeNode(pbf: PbfWriter, { op, inputs, outputs, attributes }: Node): void {
  for (const name of inputs) pbf.writeStringField(1, name);
  for (const name of outputs) pbf.writeStringField(2, name);
  pbf.writeStringField(3, outputs[0]);
  pbf.writeStringField(4, op);
  for (const [name, value] of Object.entries(attributes)) nested(pbf, 5, () => writeAttribute(pbf, name, value));
}

function writePort(pbf: PbfWriter, { name, type, shape }: Body["inputs"][number]): void {
  const writeSize = (size: number | string) =>
    typeof size === "number" ? pbf.writeVarintField(1, size) : pbf.writeStringField(2, size);
  const writeTensorType = () => {
    pbf.writeVarintField(1, TYPE_NUMBERS[type]);
    if (shape) nested(pbf, 2, () => shape.forEach((size) => nested(pbf, 1, () => writeSize(size))));
  };
  pbf.writeStringField(1, name);
  nested(pbf, 2, () => nested(pbf, 1, writeTensorType));
}

/** All of a graph but its initialisers. */
function writeStructure(pbf: PbfWriter, name: string, { nodes, inputs, outputs }: Body): void {
  for (const node of nodes) nested(pbf, 1, () => writeNode(pbf, node));
  pbf.writeStringField(2, name);
  for (const port of inputs) nested(pbf, 11, () => writePort(pbf, port));
  for (const port of outputs) nested(pbf, 12, () => writePort(pbf, port));
}

const byteLength = ({ shape, type }: FileTensor) => sizeOf(shape) * ELEMENT_BYTES[type];

/** An initialiser's field of the graph, up to its raw data. */
function headOf(tensor: FileTensor): Uint8Array {
  const writeFields = (pbf: PbfWriter) => {
    for (const size of tensor.shape) pbf.writeVarintField(1, size);
    pbf.writeVarintField(2, TYPE_NUMBERS[tensor.type]);
    pbf.writeStringField(8, tensor.name);
    begin(pbf, 9, byteLength(tensor));
  };
  return encoded((pbf) => {
    begin(pbf, 5, encoded(writeFields).length + byteLength(tensor));
    writeFields(pbf);
  });
}

function rawData({ type, values }: FileTensor): Uint8Array {
  const data = values();
  if (type === "bool") return Uint8Array.from(data);
  const typed =
    type === "int64"
      ? BigInt64Array.from(Array.from(data), (value) => BigInt(value))
      : data instanceof Float32Array
        ? data
        : Float32Array.from(data);
  return new Uint8Array(typed.buffer, typed.byteOffset, typed.byteLength);
}

export function writeModel({ nodes, initializers, inputs, outputs }: FileGraph): Uint8Array {
  const structure = encoded((pbf) => writeStructure(pbf, "model", { nodes, inputs, outputs }));
  const heads = initializers.map(headOf);
  const graphLength = initializers.reduce((sum, own, at) => sum + heads[at].length + byteLength(own), structure.length);
  const start = encoded((pbf) => {
    pbf.writeVarintField(1, IR_VERSION);
    pbf.writeStringField(2, "rlx");
    nested(pbf, 8, () => pbf.writeVarintField(2, OPSET));
    begin(pbf, 7, graphLength);
  });
  const length = start.length + graphLength;
  if (length > MOST_BYTES) {
    throw new RlxError("limit", `exportOnnx: the file would have ${length} bytes, past ONNX's limit of 2 GB`);
  }

  const file = new Uint8Array(length);
  let filled = 0;
  const append = (bytes: Uint8Array) => {
    file.set(bytes, filled);
    filled += bytes.length;
  };
  append(start);
  append(structure);
  initializers.forEach((tensor, at) => {
    append(heads[at]);
    append(rawData(tensor));
  });
  return file;
}
