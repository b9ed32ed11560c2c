// Reads the parts of onnx.proto that an import needs. A tensor's data stays where it is in the file.
import { PbfReader } from "pbf";
import { RlxError } from "../errors.js";

export interface FileTensor {
  name: string;
  /** A number of TensorProto.DataType. */
  type: number;
  shape: number[];
  /** Little-endian elements, at any alignment. */
  bytes: Uint8Array;
  /** The elements instead, where the file has them as varints. */
  integers: number[];
  external?: { location: string; offset: number; length?: number };
}

export type Attribute =
  | { kind: "int" | "float"; value: number }
  | { kind: "ints" | "floats"; value: number[] }
  | { kind: "string"; value: string }
  | { kind: "strings"; value: string[] }
  | { kind: "tensor"; value: FileTensor }
  | { kind: "graph"; value: FileGraph }
  /** In a function's body, `refersTo` names the attribute of the calling node that this one stands for. */
  | { kind: "other"; value?: undefined; refersTo?: string };

export interface FileNode {
  name: string;
  /** With its domain in front, unless that is ONNX's own. */
  op: string;
  /** An optional input or output that is left out is "". */
  inputs: string[];
  outputs: string[];
  attributes: Map<string, Attribute>;
  /** Which of the file's functions of that name it calls. */
  overload?: string;
  /** These two are not the file's, but set by nesting.ts: the branches that it is in, and a Loop's body. */
  guards?: Guard[];
  body?: FileGraph;
}

/** The condition of an If, and the value that it has in one branch. */
export interface Guard {
  name: string;
  value: boolean;
}

export interface FilePort {
  name: string;
  /** Missing for a sequence, a map or another thing that is not a tensor. */
  type?: number;
  shape?: (number | string)[];
}

export interface FileGraph {
  nodes: FileNode[];
  initializers: FileTensor[];
  inputs: FilePort[];
  outputs: FilePort[];
  hasSparse: boolean;
}

/** An operator that the file defines by other ones. Its attributes are the defaults. */
export interface FileFunction extends FileNode {
  nodes: FileNode[];
}

export interface FileModel extends FileGraph {
  opset: number;
  functions: FileFunction[];
}

const WIRE = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 };
const OWN_DOMAINS = ["", "ai.onnx"];
/** By AttributeProto.AttributeType. */
const KINDS: Record<number, Attribute["kind"]> = {
  1: "float",
  2: "int",
  3: "string",
  4: "tensor",
  5: "graph",
  6: "floats",
  7: "ints",
  8: "strings",
};

class CutOff extends Error {}

/** The reader, with the checks of types and lengths that a file from anywhere needs. */
class Field extends PbfReader {
  #expect(wire: number): void {
    if (this.type !== wire) throw new Error("a field has the wrong type");
  }

  #take(length: number): Uint8Array {
    if (this.pos + length > this.length) throw new CutOff();
    return this.buf.subarray(this.pos, (this.pos += length));
  }

  int(): number {
    this.#expect(WIRE.varint);
    return this.readVarint(true);
  }

  float(): number {
    this.#expect(WIRE.fixed32);
    return this.readFloat();
  }

  bytes(): Uint8Array {
    this.#expect(WIRE.bytes);
    return this.#take(this.readVarint());
  }

  text(): string {
    return decoder.decode(this.bytes());
  }

  /** A repeated field may be packed or not, whatever its declaration says. */
  ints(into: number[]): void {
    if (this.type !== WIRE.bytes) return void into.push(this.int());
    for (const packed = new PbfReader(this.bytes()); packed.pos < packed.length;) into.push(packed.readVarint(true));
  }

  floats(into: number[]): void {
    if (this.type !== WIRE.bytes) return void into.push(this.float());
    for (const packed = new PbfReader(this.bytes()); packed.pos < packed.length;) into.push(packed.readFloat());
  }

  /** The bytes of one float or double, or of a packed run of them. */
  fixed(): Uint8Array {
    return this.type === WIRE.fixed32 ? this.#take(4) : this.type === WIRE.fixed64 ? this.#take(8) : this.bytes();
  }
}

const decoder = new TextDecoder();

/** Calls the reader of each field by its number, and skips those that have none. */
function read(message: Uint8Array, readers: Record<number, (field: Field) => unknown>): void {
  const field = new Field(message);
  for (let number; (number = field.nextField());) readers[number]?.(field);
  if (field.pos > field.length) throw new CutOff();
  if (field.pos < field.length) throw new Error("a field has the number 0");
}

function join(parts: Uint8Array[]): Uint8Array {
  if (parts.length === 1) return parts[0];
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((offset, part) => (whole.set(part, offset), offset + part.length), 0);
  return whole;
}

function readTensor(message: Uint8Array): FileTensor {
  const [shape, integers, parts]: [number[], number[], Uint8Array[]] = [[], [], []];
  const notes = new Map<string, string>();
  let [name, type, isExternal] = ["", 0, false];
  read(message, {
    1: (field) => field.ints(shape),
    2: (field) => (type = field.int()),
    4: (field) => parts.push(field.fixed()),
    5: (field) => field.ints(integers),
    7: (field) => field.ints(integers),
    8: (field) => (name = field.text()),
    9: (field) => parts.push(field.bytes()),
    10: (field) => parts.push(field.fixed()),
    11: (field) => field.ints(integers),
    13(field) {
      let [key, value] = ["", ""];
      read(field.bytes(), { 1: (part) => (key = part.text()), 2: (part) => (value = part.text()) });
      notes.set(key, value);
    },
    14: (field) => (isExternal = field.int() === 1),
  });
  const [offset = 0, length] = ["offset", "length"].map((key) => (notes.has(key) ? Number(notes.get(key)) : undefined));
  const external = isExternal ? { location: notes.get("location") ?? "", offset, length } : undefined;
  return { name, type, shape, integers, bytes: join(parts), external };
}

function readAttribute(message: Uint8Array): [string, Attribute] {
  // A writer may leave out a field that is 0 or empty, and an old one leaves out the type.
  const lists = { floats: [] as number[], ints: [] as number[], strings: [] as string[] };
  const values = { float: 0, int: 0, string: "", ...lists };
  let [name, kind] = ["", "other" as Attribute["kind"]];
  let [tensor, graph, stated, refersTo]: [FileTensor?, FileGraph?, number?, string?] = [];
  read(message, {
    1: (field) => (name = field.text()),
    2: (field) => ([kind, values.float] = ["float", field.float()]),
    3: (field) => ([kind, values.int] = ["int", field.int()]),
    4: (field) => ([kind, values.string] = ["string", field.text()]),
    5: (field) => ([kind, tensor] = ["tensor", readTensor(field.bytes())]),
    6: (field) => ([kind, graph] = ["graph", readGraph(field.bytes())]),
    7: (field) => ((kind = "floats"), field.floats(values.floats)),
    8: (field) => ((kind = "ints"), field.ints(values.ints)),
    9: (field) => ((kind = "strings"), values.strings.push(field.text())),
    20: (field) => (stated = field.int()),
    21: (field) => (refersTo = field.text()),
  });
  if (refersTo) return [name, { kind: "other", refersTo }];
  if (stated) kind = KINDS[stated] ?? "other";
  const value = { ...values, tensor, graph, other: undefined }[kind];
  return [name, { kind: value === undefined ? "other" : kind, value } as Attribute];
}

const qualified = (domain: string, op: string) => (OWN_DOMAINS.includes(domain) ? op : `${domain}.${op}`);

function readNode(message: Uint8Array): FileNode {
  const node: FileNode = { name: "", op: "", inputs: [], outputs: [], attributes: new Map() };
  let domain = "";
  read(message, {
    1: (field) => node.inputs.push(field.text()),
    2: (field) => node.outputs.push(field.text()),
    3: (field) => (node.name = field.text()),
    4: (field) => (node.op = field.text()),
    5: (field) => node.attributes.set(...readAttribute(field.bytes())),
    7: (field) => (domain = field.text()),
    8: (field) => (node.overload = field.text()),
  });
  return { ...node, op: qualified(domain, node.op) };
}

function readFunction(message: Uint8Array, readImport: (field: Field) => void): FileFunction {
  const own: FileFunction = { name: "", op: "", inputs: [], outputs: [], attributes: new Map(), nodes: [] };
  let domain = "";
  read(message, {
    1: (field) => (own.name = field.text()),
    4: (field) => own.inputs.push(field.text()),
    5: (field) => own.outputs.push(field.text()),
    7: (field) => own.nodes.push(readNode(field.bytes())),
    9: readImport,
    10: (field) => (domain = field.text()),
    11: (field) => own.attributes.set(...readAttribute(field.bytes())),
    13: (field) => (own.overload = field.text()),
  });
  return { ...own, op: qualified(domain, own.name) };
}

function readShape(message: Uint8Array): (number | string)[] {
  const shape: (number | string)[] = [];
  read(message, {
    1(field) {
      let [size, name] = [-1, ""];
      read(field.bytes(), { 1: (part) => (size = part.int()), 2: (part) => (name = part.text()) });
      shape.push(size >= 0 ? size : name || "?");
    },
  });
  return shape;
}

function readPort(message: Uint8Array): FilePort {
  const port: FilePort = { name: "" };
  const tensorType = {
    1: (field: Field) => (port.type = field.int()),
    2: (field: Field) => (port.shape = readShape(field.bytes())),
  };
  read(message, {
    1: (field) => (port.name = field.text()),
    2: (field) => read(field.bytes(), { 1: (type) => read(type.bytes(), tensorType) }),
  });
  return port;
}

function readGraph(message: Uint8Array): FileGraph {
  const graph: FileGraph = { nodes: [], initializers: [], inputs: [], outputs: [], hasSparse: false };
  read(message, {
    1: (field) => graph.nodes.push(readNode(field.bytes())),
    5: (field) => graph.initializers.push(readTensor(field.bytes())),
    11: (field) => graph.inputs.push(readPort(field.bytes())),
    12: (field) => graph.outputs.push(readPort(field.bytes())),
    15: () => (graph.hasSparse = true),
  });
  return graph;
}

export function readModel(file: Uint8Array): FileModel {
  let [graph, opset, imports]: [Uint8Array | undefined, number, number] = [undefined, 0, 0];
  const definitions: Uint8Array[] = [];
  // A function's opset counts only where the model states none.
  const readImport = (field: Field, isFunction = false) => {
    let [domain, version] = ["", 0];
    read(field.bytes(), { 1: (part) => (domain = part.text()), 2: (part) => (version = part.int()) });
    if (OWN_DOMAINS.includes(domain)) opset = isFunction ? opset || version : version;
    imports += 1;
  };
  // Every writer begins with ir_version, which is field 1 and a varint.
  const looksRight = file[0] === 8;
  try {
    read(file, {
      7: (field) => (graph = field.bytes()),
      8: readImport,
      25: (field) => definitions.push(field.bytes()),
    });
    if (!graph || imports === 0) throw new CutOff();
  } catch (cause) {
    const start = JSON.stringify(decoder.decode(file.subarray(0, 24)));
    const message = looksRight
      ? `the ONNX model is cut off after ${file.length} bytes, or damaged`
      : `not an ONNX model: it starts with ${start}`;
    throw new RlxError("format", message, { cause });
  }
  try {
    const functions = definitions.map((definition) => readFunction(definition, (field) => readImport(field, true)));
    return { ...readGraph(graph), opset, functions };
  } catch (cause) {
    const reason = cause instanceof CutOff ? "a field runs past its message" : (cause as Error).message;
    throw new RlxError("format", `the ONNX model is damaged: ${reason}`, { cause });
  }
}
