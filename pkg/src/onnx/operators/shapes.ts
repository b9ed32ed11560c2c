// Operators that read, make or change a shape, and leave the elements in their order.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import { checkShape, sizeOf } from "../../tensor.js";
import { type Call, type Operand, type Operator, axesOf, expectShape, missing } from "../call.js";
import { BOOL, ELEMENTS, type Element, FLOAT, INT64, describeType } from "../elements.js";
import { Known, broadcastShapes, range } from "../known.js";
import type { FileNode, FileTensor } from "../proto.js";

function reshape(call: Call): Operand {
  const [asked, own] = [call.integers(1)!, call.shape];
  const sizes = asked.map((size, axis) => (size === 0 && !call.number("allowzero", 0) ? own[axis] : size));
  const free = sizes.indexOf(-1);
  const shape = free < 0 ? sizes : sizes.with(free, sizeOf(own) / -sizeOf(sizes));
  const fits = shape.every((size) => Number.isInteger(size) && size >= 0) && sizeOf(shape) === sizeOf(own);
  expectShape(fits, `${show(own)} has ${sizeOf(own)} elements, which ${show(asked)} cannot hold`);
  return call.inputs[0]!.reshape(shape);
}

function flatten(call: Call): Operand {
  const { shape } = call;
  const axis = call.number("axis", 1) === shape.length ? shape.length : call.axis(1);
  return call.inputs[0]!.reshape([sizeOf(shape.slice(0, axis)), sizeOf(shape.slice(axis))]);
}

function squeeze(call: Call): Operand {
  const [{ shape }, given] = [call, call.integers(1, "axes")];
  const axes = given ? axesOf(given, shape.length) : range(shape.length).filter((axis) => shape[axis] === 1);
  expectShape(
    axes.every((axis) => shape[axis] === 1),
    `axes ${show(axes)} of ${show(shape)} must have size 1`,
  );
  return call.inputs[0]!.reshape(shape.filter((_, axis) => !axes.includes(axis)));
}

function unsqueeze(call: Call): Operand {
  const [sizes, given] = [[...call.shape], call.integers(1, "axes") ?? missing("axes")];
  const rank = sizes.length + given.length;
  const axes = axesOf(given, rank);
  return call.inputs[0]!.reshape(range(rank).map((axis) => (axes.includes(axis) ? 1 : sizes.shift()!)));
}

function expand(call: Call): Operand {
  const shape = broadcastShapes([call.shape, checkShape(call.integers(1)!, "the shape")]);
  return call.operand(shape).expand(shape);
}

function filled(call: Call, shape: number[], value: number, dtype = call.dtype): Operand {
  const one = Known.of([value], dtype, []);
  return (call.folds(shape) ? one : call.tracing.value(one)).expand(shape);
}

function constantOfShape(call: Call): Operand {
  const value = call.list("value") ?? [0];
  expectShape(value.length === 1, `value must have one element, not ${value.length}`);
  return filled(call, checkShape(call.integers(0)!, "the shape"), value[0]);
}

function arange(call: Call): Operand {
  const bounds = range(3).flatMap((at) => call.numbers(at)!);
  const [start, limit, delta] = bounds;
  expectShape(
    bounds.length === 3 && delta !== 0,
    `start, limit and delta ${show(bounds)} must be scalars, delta not 0`,
  );
  const steps = (limit - start) / delta;
  const shape = [Math.max(0, Math.ceil(call.type.integer ? steps : call.type.fit(steps)))];
  if (call.folds(shape)) return Known.make(shape, call.dtype, (at) => call.type.fit(start + at * delta));
  return call.g.arange(shape[0]).mul(call.value(2)).add(call.value(0));
}

/** The type that the attribute `dtype` names, if the node has it. */
export const typeFromDtype = ({ attributes }: FileNode): Element | undefined =>
  ELEMENTS[attributes.get("dtype")?.value as number];

export function refuseDtype(node: FileNode): string | undefined {
  const dtype = node.attributes.get("dtype");
  return dtype?.kind === "int" && !typeFromDtype(node) ? `the dtype ${describeType(dtype.value)}` : undefined;
}

function eyeLike(call: Call): Operand {
  const [{ g, shape }, k] = [call, call.number("k", 0)];
  expectShape(shape.length === 2, `${show(shape)} must be a matrix`);
  const [rows, columns] = shape;
  if (!call.folds(shape)) return g.arange(columns).sub(g.arange(rows).unsqueeze(1)).eq(k);
  return Known.make(shape, call.dtype, (at) => Number((at % columns) - Math.floor(at / columns) === k));
}

function dropout(call: Call): Operand[] {
  if (call.numbers(2)?.[0] && call.numbers(1)?.[0] !== 0) throw new RlxError("unsupported", "training_mode is true");
  return [call.inputs[0]!, ...(call.step.outputs[1] ? [filled(call, call.shape, 1, "i32")] : [])];
}

export const SHAPES: Record<string, Operator> = {
  Shape: {
    attributes: { start: "int", end: "int" },
    unread: 0,
    folds: true,
    types: () => [INT64],
    build: (call) => Known.of(call.shape.slice(call.number("start", 0), call.number("end", Infinity))),
  },
  Size: { unread: 0, folds: true, types: () => [INT64], build: ({ shape }) => Known.of([sizeOf(shape)], "i32", []) },
  Identity: { folds: true, build: ({ inputs }) => inputs[0]! },
  // Outside training, the ratio and the seed have no effect.
  Dropout: {
    since: 7,
    inputs: [1, 3],
    outputs: 2,
    attributes: { ratio: "float", seed: "int" },
    known: [1, 2],
    folds: true,
    types: ([data]) => [data, BOOL],
    refuse: ({ inputs }, { scalar }) =>
      scalar(inputs[2]) && scalar(inputs[1]) !== 0 ? "training_mode true" : undefined,
    build: dropout,
  },
  Reshape: { since: 5, inputs: [2, 2], attributes: { allowzero: [0, 1] }, known: [1], folds: true, build: reshape },
  Flatten: { attributes: { axis: "int" }, folds: true, build: flatten },
  Squeeze: { inputs: [1, 2], attributes: { axes: "ints" }, known: [1], folds: true, build: squeeze },
  Unsqueeze: { inputs: [1, 2], attributes: { axes: "ints" }, known: [1], folds: true, build: unsqueeze },
  Expand: { inputs: [2, 2], known: [1], folds: true, build: expand },
  ConstantOfShape: {
    attributes: { value: "tensor" },
    known: [0],
    folds: true,
    types: (_, { attributes }) => [ELEMENTS[(attributes.get("value")?.value as FileTensor)?.type] ?? FLOAT],
    build: constantOfShape,
  },
  EyeLike: {
    attributes: { dtype: "int", k: "int" },
    unread: 0,
    folds: true,
    types: ([input], node) => [typeFromDtype(node) ?? input],
    refuse: refuseDtype,
    build: eyeLike,
  },
  // stash_type is the precision of a 16-bit range's arithmetic.
  Range: { inputs: [3, 3], attributes: { stash_type: [1] }, known: [0, 1, 2], folds: true, build: arange },
};
