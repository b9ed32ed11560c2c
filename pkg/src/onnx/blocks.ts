// Weights that a file has quantised in blocks, each with a scale and a zero point. Their nodes are rewritten to read one
// matrix, which storage.ts keeps in blocks of its own.
import { show } from "../check.js";
import { RlxError } from "../errors.js";
import { checkShape, sizeOf } from "../tensor.js";
import { ELEMENTS, UINT8, bytesOfTensor, limitsOf, numbersOfTensor, readerOf } from "./elements.js";
import { allNodes, damaged, nameOf } from "./nesting.js";
import type { FileNode, FileTensor } from "./proto.js";

/** Its rows run along `axis`, and are cut into blocks of `size`. An element is `(code - zero) * scale`. */
export interface Blocked {
  shape: number[];
  axis: number;
  size: number;
  /** Codes are unsigned. */
  bits: number;
  code(row: number, at: number): number;
  scale(row: number, block: number): number;
  zero(row: number, block: number): number;
}

type ByRow = (row: number, at: number) => number;

const numberOf = (node: FileNode, name: string, otherwise = 0) =>
  (node.attributes.get(name)?.value as number | undefined) ?? otherwise;

function expectCount(node: FileNode, tensor: FileTensor, count: number): void {
  if (sizeOf(tensor.shape) !== count)
    damaged(node, `"${tensor.name}" is ${show(tensor.shape)}, but needs ${count} elements`);
}

/** For a tensor of this shape, with an element for each position. `bias` is added to each. */
function byRow(node: FileNode, tensor: FileTensor, shape: number[], axis: number, bias = 0): ByRow {
  expectCount(node, tensor, sizeOf(shape));
  const [read, inner] = [readerOf(tensor), sizeOf(shape.slice(axis + 1))];
  return (row, at) => read((Math.floor(row / inner) * shape[axis] + at) * inner + (row % inner)) + bias;
}

/** For bytes that each hold several numbers, low bits first. A row of `length` is filled up to a whole byte. */
function packedByRow(node: FileNode, tensor: FileTensor, rows: number, length: number, bits: number): ByRow {
  const pitch = Math.ceil((length * bits) / 8);
  if (ELEMENTS[tensor.type] !== UINT8) damaged(node, `"${tensor.name}" must be uint8`);
  expectCount(node, tensor, rows * pitch);
  const [bytes, mask] = [bytesOfTensor(tensor), 2 ** bits - 1];
  return (row, at) => (bytes[row * pitch + ((at * bits) >> 3)] >> ((at * bits) & 7)) & mask;
}

/** `padded` is the length of a row of codes in the file. */
function packed(
  node: FileNode,
  [codes, scales, zeros]: FileTensor[],
  shape: number[],
  size: number,
  padded: number,
): Blocked {
  const [bits, axis] = [numberOf(node, "bits", 4), shape.length - 1];
  const [rows, blocks] = [sizeOf(shape.slice(0, -1)), Math.ceil(shape[axis] / size)];
  const floats = (tensor: FileTensor) => byRow(node, tensor, [rows, blocks], 1);
  let zero: ByRow = () => 2 ** (bits - 1);
  if (zeros) zero = ELEMENTS[zeros.type]!.integer ? packedByRow(node, zeros, rows, blocks, bits) : floats(zeros);
  return { shape, axis, size, bits, code: packedByRow(node, codes, rows, padded, bits), scale: floats(scales), zero };
}

/** With a code in each element of the tensor. */
function unpacked(node: FileNode, [codes, scales, zeros]: FileTensor[], axis: number, size: number): Blocked {
  const { shape } = codes;
  const type = ELEMENTS[codes.type]!;
  if (!type.integer) damaged(node, `"${codes.name}" must hold integers`);
  const bias = -limitsOf(type)[0];
  const blocks = shape.with(axis, Math.ceil(shape[axis] / size));
  const zero = zeros ? byRow(node, zeros, blocks, axis, bias) : () => bias;
  const [code, scale] = [byRow(node, codes, shape, axis, bias), byRow(node, scales, blocks, axis)];
  return { shape, axis, size, bits: 8 * type.bytes, code, scale, zero };
}

function axisOf(node: FileNode, name: string, { shape: { length: rank } }: FileTensor): number {
  const axis = numberOf(node, name, 1);
  if (axis < -rank || axis >= rank) damaged(node, `${name} ${axis} is out of range for a tensor of rank ${rank}`);
  return (axis + rank) % rank;
}

interface Form {
  /** Which inputs are the codes, the scales and the zero points. */
  places: number[];
  usualSize?: number;
  read(node: FileNode, tensors: FileTensor[], size: number): Blocked;
}

const DEQUANTIZE: Form = {
  places: [0, 1, 2],
  read: (node, tensors, size) => unpacked(node, tensors, axisOf(node, "axis", tensors[0]), size),
};

const FORMS = new Map<string, Form>(
  Object.entries({
    DequantizeLinear: DEQUANTIZE,
    "com.microsoft.MatMulNBits": {
      places: [1, 2, 3],
      read(node, tensors, size) {
        const shape = checkShape([numberOf(node, "N"), numberOf(node, "K")], `N and K of ${nameOf(node)}`);
        return packed(node, tensors, shape, size, Math.ceil(shape[1] / size) * size);
      },
    },
    "com.microsoft.GatherBlockQuantized": {
      places: [0, 2, 3],
      usualSize: 128,
      read(node, tensors, size) {
        const [{ shape, type }] = tensors;
        const axis = axisOf(node, "quantize_axis", tensors[0]);
        if (ELEMENTS[type] !== UINT8) return unpacked(node, tensors, axis, size);
        if (axis !== shape.length - 1) damaged(node, "uint8 data must be quantised along its last axis");
        const length = (shape[axis] * 8) / numberOf(node, "bits", 4);
        return packed(node, tensors, shape.with(axis, length), size, length);
      },
    },
  } satisfies Record<string, Form>),
);

/** Rewrites the nodes, and gives the new matrices by name. */
export function takeBlocked(nodes: FileNode[], tensors: FileTensor[]): Map<string, Blocked> {
  const stored = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  const found = new Map<string, Blocked>();
  for (const node of allNodes(nodes)) {
    // A tied table and head share their codes through a Reshape.
    const [source, sizes] = node.op === "Reshape" ? node.inputs.map((name) => stored.get(name)) : [];
    if (source && sizes && ELEMENTS[source.type] === UINT8) {
      const asked = [...numbersOfTensor(sizes)];
      const shape = asked.map((size) => (size === -1 ? sizeOf(source.shape) / -sizeOf(asked) : size));
      if (shape.every((size) => Number.isInteger(size) && size > 0)) stored.set(node.outputs[0], { ...source, shape });
    }
    const form = FORMS.get(node.op);
    if (!form) continue;
    const names = form.places.map((at) => node.inputs[at]).filter(Boolean);
    const size = numberOf(node, "block_size", form.usualSize);
    const computed = names.find((name) => !stored.has(name));
    if (form === DEQUANTIZE && (computed || size === 0 || sizeOf(stored.get(names[1])!.shape) === 1)) continue;
    if (computed) {
      throw new RlxError("unsupported", `${node.op}, ${nameOf(node)}: "${computed}" must be an initialiser`);
    }
    if (!(size > 0)) damaged(node, `block_size is ${size}`);
    const name = `${names.join(", ")} in blocks of ${size}`;
    const parts = names.map((part) => stored.get(part)!);
    found.set(name, form.read(node, parts, size));
    node.inputs = node.inputs.map((input, at) =>
      at === form.places[0] ? name : form.places.includes(at) ? "" : input,
    );
    if (form === DEQUANTIZE) Object.assign(node, { op: "Identity", inputs: [name], attributes: new Map() });
  }
  return found;
}
