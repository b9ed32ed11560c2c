// Writes small ONNX files, for tests whose graph is easier to state than to store.

const [FLOAT, INT64] = [1, 7];
export const BOOL = 9;
export const INT32 = 6;

function joined(pieces) {
  const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  pieces.reduce((offset, piece) => (bytes.set(piece, offset), offset + piece.length), 0);
  return bytes;
}

const digits = (n) => (n < 128n ? [Number(n)] : [Number(n & 127n) | 128, ...digits(n >> 7n)]);
const varint = (n) => digits(BigInt.asUintN(64, BigInt(n)));
const number = (tag, value) => [...varint(tag << 3), ...varint(value)];
const text = (tag, value) => part(tag, new TextEncoder().encode(value));

function part(tag, ...pieces) {
  const body = joined(pieces);
  return joined([varint((tag << 3) | 2), varint(body.length), body]);
}

function attribute([name, value]) {
  if (!Array.isArray(value)) return part(5, text(1, name), number(3, value), number(20, 2));
  return part(5, text(1, name), ...value.map((item) => number(8, item)), number(20, 7));
}

function node([op, inputs, output, attributes = {}]) {
  const names = [...inputs.map((name) => text(1, name)), text(2, output)];
  return part(1, ...names, text(4, op), ...Object.entries(attributes).map(attribute));
}

/** `{ name, type, shape }`, with ONNX's number for the type. A name alone is a vector of floats, of any length. */
function port(tag, given) {
  const { name, type = FLOAT, shape = ["n"] } = typeof given === "string" ? { name: given } : given;
  const axes = shape.map((size) => part(1, typeof size === "string" ? text(2, size) : number(1, size)));
  return part(tag, text(1, name), part(2, part(1, number(1, type), part(2, ...axes))));
}

/** An Int32Array is written as int64, which is what shapes and indices are in ONNX. */
function initializer([name, { data, shape }]) {
  const [type, values] = data instanceof Int32Array ? [INT64, BigInt64Array.from(data, BigInt)] : [FLOAT, data];
  const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  return part(5, ...shape.map((size) => number(1, size)), number(2, type), text(8, name), part(9, bytes));
}

/** Each node is [operator, input names, output name, attributes], which are whole numbers or lists of them. */
export function onnxFile({ inputs, nodes, outputs, initializers = {}, opset = 17 }) {
  const ports = [...inputs.map((name) => port(11, name)), ...outputs.map((name) => port(12, name))];
  const stored = Object.entries(initializers).map(initializer);
  const graph = part(7, joined(nodes.map(node)), joined(stored), joined(ports));
  return joined([number(1, 8), graph, part(8, number(2, opset))]);
}
