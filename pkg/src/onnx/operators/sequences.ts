// Lists of tensors, which PyTorch's exporters write for a loop that appends, and for a split into an open number of parts.
// In `run`, the host has a list and its items. In a Model's trace the items are Values, so gradients pass.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import { type Call, type Operand, type Operator, axesOf, expectShape } from "../call.js";
import { type Element, FLOAT, INT64 } from "../elements.js";
import { Known, range } from "../known.js";
import { join } from "./movement.js";
import { refuseDtype, typeFromDtype } from "./shapes.js";

/** It counts as a Known with no elements, so that Identity, If and Loop carry it as they do anything on the host. */
class Sequence extends Known {
  constructor(readonly items: Operand[]) {
    super(new Float64Array(), [0], "f32");
  }

  override narrow(): never {
    throw new RlxError("unsupported", "a sequence that depends on the data cannot be computed on the device");
  }
}

const sequenceOf = (item: Element): Element => ({ ...item, item });
const itemType = ([sequence]: Element[]) => [sequence.item ?? sequence];

function itemsOf({ inputs: [sequence] }: Call): Operand[] {
  if (sequence instanceof Sequence) return sequence.items;
  throw new RlxError("format", "its first input must be a sequence");
}

/** The input `at`, counted from the front. It may be from `-count` to `last`, which is also the default. */
function positionOf(call: Call, at: number, last: number): number {
  const [count, given] = [itemsOf(call).length, call.integers(at) ?? [last]];
  const fits = given.length === 1 && given[0] >= -count && given[0] <= last;
  expectShape(fits, `the position ${show(given)} is not in a sequence of ${count}`);
  return given[0] < 0 ? given[0] + count : given[0];
}

function insert(call: Call): Sequence {
  const items = itemsOf(call);
  return new Sequence(items.toSpliced(positionOf(call, 2, items.length), 0, call.inputs[1]!));
}

function erase(call: Call): Sequence {
  const items = itemsOf(call);
  return new Sequence(items.toSpliced(positionOf(call, 1, items.length - 1), 1));
}

/** The input `split` is the size of each part, or one size for all but the last. */
function sizesOfParts(call: Call, size: number): number[] {
  const given = call.integers(1) ?? [1];
  if (call.inputs[1]?.shape.length) return given;
  const [each] = given;
  expectShape(each > 0, `split must be at least 1, not ${each}`);
  return range(Math.ceil(size / each)).map((at) => Math.min(each, size - at * each));
}

function split(call: Call): Sequence {
  const [x, axis] = [call.inputs[0]!, call.axis(0)];
  const sizes = sizesOfParts(call, x.shape[axis]);
  const fits = sizes.every((part) => part >= 0) && sizes.reduce((sum, part) => sum + part, 0) === x.shape[axis];
  expectShape(fits, `an axis of ${x.shape[axis]} cannot be split as ${show(sizes)}`);
  let end = 0;
  const parts = sizes.map((part) => x.slice(axis, end, (end += part)));
  // The specification ignores keepdims beside any `split`. PyTorch's unbind counts on it beside a scalar, as onnxruntime does.
  const dropsAxis = !call.number("keepdims", 1) && !call.inputs[1]?.shape.length && sizes.every((part) => part === 1);
  return new Sequence(dropsAxis ? parts.map((part) => part.reshape(x.shape.toSpliced(axis, 1))) : parts);
}

function concatenate(call: Call): Operand {
  const [items, added] = [itemsOf(call), call.number("new_axis", 0)];
  expectShape(items.length > 0, "the sequence is empty");
  const [axis] = axesOf([call.number("axis")], items[0].shape.length + added);
  return join(call, added ? items.map((item) => item.reshape(item.shape.toSpliced(axis, 0, 1))) : items, axis);
}

export const SEQUENCES: Record<string, Operator> = {
  SequenceEmpty: {
    inputs: [0, 0],
    attributes: { dtype: "int" },
    types: (_, node) => [sequenceOf(typeFromDtype(node) ?? FLOAT)],
    refuse: refuseDtype,
    build: () => new Sequence([]),
  },
  SequenceConstruct: {
    inputs: [1, Infinity],
    types: ([first]) => [sequenceOf(first)],
    build: ({ inputs }) => new Sequence(inputs as Operand[]),
  },
  SplitToSequence: {
    inputs: [1, 2],
    attributes: { axis: "int", keepdims: [0, 1] },
    known: [1],
    types: ([x]) => [sequenceOf(x)],
    build: split,
  },
  SequenceInsert: { inputs: [2, 3], known: [2], build: insert },
  SequenceErase: { inputs: [1, 2], known: [1], build: erase },
  SequenceAt: {
    inputs: [2, 2],
    known: [1],
    types: itemType,
    build: (call) => itemsOf(call)[positionOf(call, 1, itemsOf(call).length - 1)],
  },
  SequenceLength: { types: () => [INT64], build: (call) => Known.of([itemsOf(call).length], "i32", []) },
  ConcatFromSequence: {
    attributes: { axis: "int", new_axis: [0, 1] },
    required: ["axis"],
    types: itemType,
    build: concatenate,
  },
};

/** Whether the input `at` of an operator may be a sequence. */
export function takesSequence(op: string, at: number): boolean {
  if (op === "Identity" || op === "If" || op === "Loop" || op === "Scan") return true;
  return at === 0 && op in SEQUENCES && op !== "SequenceConstruct" && op !== "SplitToSequence";
}
