// Tensors from JSON as people save them, fitted to a model's inputs; and outputs as JSON.
import type { OnnxPort, Tensor } from "rlx";
import { count, product, shorten } from "../shared/numbers.js";

type Fields = Record<string, unknown>;
interface Numbers {
  values: number[];
  shape: number[];
}

/** Where NumPy scripts, onnxruntime-web and inference servers put a tensor's elements and its shape. */
const DATA_KEYS = ["data", "cpuData", "values"];
const SHAPE_KEYS = ["shape", "dims"];
/** Around the inputs by name, in a request to an inference server. */
const WRAPPER_KEYS = ["inputs", "feeds"];
/** JSON has no such numbers. Python writes them bare, and others in quotes. */
const NOT_FINITE = /^(NaN|-?Infinity)$/;

const isFields = (value: unknown): value is Fields => typeof value === "object" && !!value && !Array.isArray(value);
const fieldOf = (fields: Fields, keys: string[]) => fields[keys.find((key) => Object.hasOwn(fields, key)) ?? ""];
const shown = (shape: (number | string)[]) => `[${shape.join(", ")}]`;
const namesOf = (inputs: OnnxPort[]) => inputs.map(({ name }) => `"${name}"`).join(", ");

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const quoted = (word: string) => (NOT_FINITE.test(word) ? `"${word}"` : word);
    try {
      return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|NaN|-?Infinity/g, quoted));
    } catch {
      throw new Error(`it is neither a picture nor valid JSON (${(error as Error).message})`);
    }
  }
}

/** A bool is 0 or 1, and a BigInt is usually saved in quotes. */
function numberOf(item: unknown): number {
  const isQuoted = typeof item === "string" && (NOT_FINITE.test(item) || /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(item));
  if (typeof item === "number" || typeof item === "boolean" || isQuoted) return Number(item);
  throw new Error(`it has ${shorten(JSON.stringify(item), 30)} where a number should be`);
}

/** `JSON.stringify` makes a typed array an object whose keys count from 0. */
function asList(value: unknown): unknown {
  const isTyped = isFields(value) && Object.keys(value).every((key, at) => key === String(at));
  return isTyped ? Object.values(value) : value;
}

function nestedNumbers(nested: unknown): Numbers {
  const shape: number[] = [];
  let level = [asList(nested)];
  while (Array.isArray(level[0])) {
    const { length } = level[0];
    if (!level.every((row) => Array.isArray(row) && row.length === length)) {
      throw new Error(`its lists at depth ${shape.length + 1} are not all ${length} long`);
    }
    shape.push(length);
    level = level.flat();
  }
  return { values: level.map(numberOf), shape };
}

const isTensor = (value: unknown) => !isFields(asList(value)) || fieldOf(value as Fields, DATA_KEYS) !== undefined;

function numbersOf(value: unknown): Numbers & { isShapeStated: boolean } {
  if (!isFields(asList(value))) return { ...nestedNumbers(value), isShapeStated: false };
  if (!isTensor(value)) throw new Error('it is an object with no "data"');
  const found = nestedNumbers(fieldOf(value as Fields, DATA_KEYS));
  const shape = fieldOf(value as Fields, SHAPE_KEYS);
  if (shape === undefined) return { ...found, isShapeStated: false };
  if (!Array.isArray(shape) || !shape.every((size) => Number.isInteger(size) && size >= 0)) {
    throw new Error("its shape is not a list of whole numbers");
  }
  if (product(shape) !== found.values.length) {
    throw new Error(
      `its shape ${shown(shape)} needs ${count(product(shape), "value")}, and it has ${found.values.length}`,
    );
  }
  return { values: found.values, shape, isShapeStated: true };
}

/** The shape itself; or one example without its batch axes; or a flat list, where only one size is in doubt. */
function fittedShape(shape: number[], isShapeStated: boolean, wanted: OnnxPort["shape"]): number[] {
  const fits = (own: number[]) =>
    own.length === wanted.length && wanted.every((size, axis) => typeof size === "string" || size === own[axis]);
  const padded = [...Array(Math.max(wanted.length - shape.length, 0)).fill(1), ...shape];
  if (fits(padded)) return padded;
  const fixed = wanted.map((size) => (typeof size === "number" ? size : 1));
  const open = wanted.flatMap((size, axis) => (typeof size === "string" ? [axis] : []));
  const rest = product(shape) / product(fixed);
  const isClear = rest === 1 || (open.length === 1 && Number.isInteger(rest));
  if (shape.length === 1 && !isShapeStated && isClear)
    return fixed.map((size, axis) => (axis === open[0] ? rest : size));
  throw new Error(`it has shape ${shown(shape)}, but the input takes ${shown(wanted)}`);
}

function tensorFor(input: OnnxPort, value: unknown): Tensor {
  try {
    const { values, shape, isShapeStated } = numbersOf(value);
    const odd = input.dtype === "i32" ? values.find((number) => (number | 0) !== number) : undefined;
    if (odd !== undefined) throw new Error(`it has ${odd}, but the input takes whole numbers of at most 32 bits`);
    const data = input.dtype === "i32" ? Int32Array.from(values) : Float32Array.from(values);
    return { data, shape: fittedShape(shape, isShapeStated, input.shape) };
  } catch (error) {
    throw new Error(`for "${input.name}", ${(error as Error).message}`, { cause: error });
  }
}

/** The tensors by name that a file holds, if it names them: as fields, or in a list of `{ name, data }`. */
function byName(json: unknown, inputs: OnnxPort[]): Fields | undefined {
  if (Array.isArray(json)) {
    const isNamed = json.length > 0 && json.every((item) => isFields(item) && typeof item.name === "string");
    return isNamed ? Object.fromEntries(json.map((item) => [item.name, item])) : undefined;
  }
  if (!isFields(json)) return undefined;
  // An input may itself be called "data", and is then told from a bare tensor by the shape beside that.
  const isInput = (key: string) => inputs.some(({ name }) => name === key);
  const keys = Object.keys(json);
  if (keys.some(isInput) && !keys.some((key) => SHAPE_KEYS.includes(key) && !isInput(key))) return json;
  const wrapped = fieldOf(json, WRAPPER_KEYS);
  if (wrapped !== undefined)
    return byName(wrapped, inputs) ?? (inputs.length === 1 ? { [inputs[0].name]: wrapped } : json);
  return isTensor(json) ? undefined : json;
}

/** The inputs that a file gives. A tensor with no name goes to `target`, or to the model's only input. */
export function readInputs(text: string, inputs: OnnxPort[], target?: string): Record<string, Tensor> {
  const json = parse(text);
  if (isFields(json) && Object.keys(json).length === 0) throw new Error("it is an empty object");
  const named = byName(json, inputs);
  if (!named) {
    const input = inputs.length === 1 ? inputs[0] : inputs.find(({ name }) => name === target);
    if (!input)
      throw new Error(
        `it does not say which input it is for. Name one of ${namesOf(inputs)} in it, or choose it with that input's button`,
      );
    return { [input.name]: tensorFor(input, json) };
  }
  const tensors = Object.entries(named).map(([key, value]) => {
    const input = inputs.find(({ name }) => name === key);
    if (!input) throw new Error(`it has "${shorten(key)}", but the model's inputs are ${namesOf(inputs)}`);
    return [key, tensorFor(input, value)];
  });
  if (target !== undefined && !Object.hasOwn(named, target)) throw new Error(`it has no "${target}"`);
  return Object.fromEntries(tensors);
}

/** The fewest digits that give this f32 back. */
function shortest(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  const rounded = [7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return String(rounded.find((short) => Math.fround(short) === value));
}

/** `{ name: { shape, data } }`, which `readInputs` reads. It is made in pieces, since a string has a limit. */
export function asJson(tensors: Record<string, Tensor>): Blob {
  const PIECE = 1 << 16;
  const parts = Object.entries(tensors).flatMap(([name, { data, shape }], at) => {
    const write = data instanceof Int32Array ? String : shortest;
    const pieces = Array.from({ length: Math.ceil(data.length / PIECE) }, (_, piece) => {
      const numbers = Array.from(data.subarray(piece * PIECE, (piece + 1) * PIECE), (value) => write(value));
      return (piece > 0 ? "," : "") + numbers.join();
    });
    return [`${at > 0 ? "," : ""}\n  ${JSON.stringify(name)}: { "shape": ${shown(shape)}, "data": [`, ...pieces, "] }"];
  });
  return new Blob(["{", ...parts, "\n}\n"], { type: "application/json" });
}
