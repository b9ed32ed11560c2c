// Writes small ONNX files, for tests whose graph is easier to state than to store.

const FLOAT = 1;

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const number = (tag, value) => [...varint(tag << 3), ...varint(value)];
const part = (tag, bytes) => [...varint((tag << 3) | 2), ...varint(bytes.length), ...bytes];
const text = (tag, value) => part(tag, new TextEncoder().encode(value));

function node([op, inputs, output, attributes = {}]) {
  const attribute = ([name, value]) => part(5, [...text(1, name), ...number(3, value), ...number(20, 2)]);
  const names = [...inputs.flatMap((name) => text(1, name)), ...text(2, output)];
  return part(1, [...names, ...text(4, op), ...Object.entries(attributes).flatMap(attribute)]);
}

/** `{ name, type, shape }`, with ONNX's number for the type. A name alone is a vector of floats, of any length. */
function port(tag, given) {
  const { name, type = FLOAT, shape = ["n"] } = typeof given === "string" ? { name: given } : given;
  const axes = shape.flatMap((size) => part(1, typeof size === "string" ? text(2, size) : number(1, size)));
  return part(tag, [...text(1, name), ...part(2, part(1, [...number(1, type), ...part(2, axes)]))]);
}

/** Each node is [operator, input names, output name, whole-number attributes]. */
export function onnxFile({ inputs, nodes, outputs }) {
  const ports = [...inputs.flatMap((name) => port(11, name)), ...outputs.flatMap((name) => port(12, name))];
  return Uint8Array.from([...number(1, 8), ...part(7, [...nodes.flatMap(node), ...ports]), ...part(8, number(2, 17))]);
}
