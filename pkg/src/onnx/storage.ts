// Puts a graph's weights on a device, and brings them into a trace.
//
// Those that the file has quantised are in a store of their own, which the model only reads. They are neither trained
// nor saved, and keep the file's codes.
import type { Storage } from "../generated/relaxed.js";
import { Store, withDeclarations } from "../graph/store.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { bytesOf, sizeOf } from "../tensor.js";
import type { Blocked } from "./blocks.js";
import type { Tracing } from "./call.js";
import { ELEMENTS, UINT8, readerOf } from "./elements.js";
import { Known } from "./known.js";
import { compose } from "./operators/factors.js";
import type { Program } from "./program.js";
import type { FileTensor } from "./proto.js";
import { SMALL_WEIGHT, type Weight } from "./weights.js";

/** The elements in one of the device's blocks. */
const BLOCK = 32;
/** About how many elements are repacked at once. */
const BAND = 1 << 20;

export function declareWeight(trace: Trace, name: string, { shape, usage, trained }: Weight): Value {
  return trace.add("weight", [], { name, shape, usage, trained });
}

/** Codes are stored signed. */
const offsetOf = (program: Program, name: string) => (program.types.get(name) === UINT8 ? 128 : 0);

export function weightIn(tracing: Tracing, program: Program, name: string): Value {
  const [{ trace }, weight, { quantised }] = [tracing, program.weights.get(name)!, program];
  if (!weight.form) return declareWeight(trace, name, weight);
  // Only a stored weight of the kind that trains has an encoding. The survey comes before there is a store.
  const ask = (inner: Trace) => declareWeight(inner, name, { ...weight, trained: true });
  const codes = quantised ? trace.calling(quantised, false, ask) : trace.input(weight.shape, "f32");
  if (weight.form === "blocks") return codes;
  return compose(tracing, { codes, offset: Known.of([offsetOf(program, name)], "f32", []), isStored: true });
}

const countsOf = ({ shape, axis, size }: Blocked) => ({
  rows: sizeOf(shape.toSpliced(axis, 1)),
  depth: shape[axis],
  blocks: Math.ceil(shape[axis] / size),
});

function everyBlock(blocked: Blocked, test: (row: number, block: number) => boolean): boolean {
  const { rows, blocks } = countsOf(blocked);
  for (let at = 0; at < rows * blocks; at++) if (!test(Math.floor(at / blocks), at % blocks)) return false;
  return true;
}

/** Whether a scale fits beside the sum that the device's plainest blocks keep with it, as an f16 does. */
const isShort = (scale: number) => Math.fround(scale * 2 ** 13 + scale) - scale * 2 ** 13 === scale;

/** The device's form for a file's blocks. It is f32 if they are few, or if none can hold them. */
function formOf(blocked: Blocked): Pick<Storage, "precision" | "isShifted"> {
  const { shape, size, bits, zero, scale } = blocked;
  const fits = shape.length === 2 && size % BLOCK === 0 && sizeOf(shape) > SMALL_WEIGHT;
  if (fits && bits <= 4) {
    const isPlain = everyBlock(blocked, (row, block) => zero(row, block) === 8 && isShort(scale(row, block)));
    return { precision: "q4", isShifted: !isPlain };
  }
  const isCentred = fits && bits === 8 && everyBlock(blocked, (row, block) => zero(row, block) === 128);
  return { precision: isCentred ? "q8" : "f32", isShifted: false };
}

function expanded(blocked: Blocked): Uint8Array {
  const { shape, axis, size, code, scale, zero } = blocked;
  const [{ rows, depth }, inner] = [countsOf(blocked), sizeOf(shape.slice(axis + 1))];
  const data = new Float32Array(rows * depth);
  for (let row = 0; row < rows; row++) {
    const start = Math.floor(row / inner) * depth * inner + (row % inner);
    for (let at = 0; at < depth; at++) {
      const block = Math.floor(at / size);
      data[start + at * inner] = (code(row, at) - zero(row, block)) * scale(row, block);
    }
  }
  return bytesOf({ data, shape });
}

function writeBlocks(store: Store, position: number, blocked: Blocked): void {
  const { size, bits, code, scale, zero } = blocked;
  const { rows, depth } = countsOf(blocked);
  const perRow = Math.ceil(depth / BLOCK);
  const band = 8 * Math.ceil(BAND / 8 / depth);
  for (let first = 0; first < rows; first += band) {
    const count = Math.min(band, rows - first) * perRow;
    const [codes, scales] = [new Uint8Array(count * BLOCK), new Float32Array(count * 2)];
    for (let at = 0; at < count; at++) {
      const [row, start] = [first + Math.floor(at / perRow), (at % perRow) * BLOCK];
      const block = Math.floor(start / size);
      scales[2 * at] = scale(row, block);
      scales[2 * at + 1] = scale(row, block) * zero(row, block);
      // Past a row's end, the kernels count on elements that are 0.
      for (let place = 0; place < BLOCK; place++) {
        const unsigned = start + place < depth ? code(row, start + place) : zero(row, block);
        codes[at * BLOCK + place] = bits === 8 ? unsigned - 128 : unsigned;
      }
    }
    store.handle.write_blocks(position, first, new Uint32Array(codes.buffer), new Uint32Array(scales.buffer));
  }
}

function signedBytes(tensor: FileTensor): Uint8Array {
  const [read, offset] = [readerOf(tensor), ELEMENTS[tensor.type] === UINT8 ? 128 : 0];
  const bytes = new Uint8Array(sizeOf(tensor.shape));
  for (let at = 0; at < bytes.length; at++) bytes[at] = read(at) - offset;
  return bytes;
}

/** The store of the quantised weights, if there are any. It goes when `owner` does. */
export function storeQuantised(
  program: Program,
  owner: Store,
  tensors: Map<string, FileTensor>,
  blocked: Map<string, Blocked>,
): Store | undefined {
  const weights = [...program.weights].filter(([, { form }]) => form);
  if (weights.length === 0) return undefined;
  const storage = new Map<string, Storage>();
  for (const [name, weight] of weights) {
    const own = blocked.get(name);
    const form = own ? formOf(own) : { precision: "q8" as const, isShifted: false };
    // The device's rows must be the file's.
    if (own && form.precision !== "f32") weight.usage = own.axis === 0 ? "matrix" : "linear";
    const isChosen = own !== undefined || weight.usage === "plain";
    storage.set(name, { ...form, isChosen, isLoaded: true, isOptional: false });
  }
  const store = withDeclarations((declarations) => {
    Trace.run(declarations.trace(false), undefined, (trace) => {
      for (const [name, weight] of weights) declareWeight(trace, name, { ...weight, trained: true });
    });
    return new Store("model", { backend: owner.backend, owner: owner.life }, declarations, (name) =>
      storage.get(name)!,
    );
  });
  weights.forEach(([name, { shape }], position) => {
    const own = blocked.get(name);
    if (!own) store.loadTensor(name, "I8", shape, signedBytes(tensors.get(name)!));
    else if (storage.get(name)!.precision === "f32") store.loadTensor(name, "F32", shape, expanded(own));
    else writeBlocks(store, position, own);
  });
  return store;
}
