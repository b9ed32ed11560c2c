// Operators whose indices name elements or slices. Each sees its data as a table, and its indices as numbers of rows,
// so the cost follows the sizes of the two and not their product.
import { show } from "../../check.js";
import type { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import { sameShape, sizeOf } from "../../tensor.js";
import { type Call, type Operand, type Operator, axesOf, expectShape } from "../call.js";
import { Known, stridesOf } from "../known.js";
import { pick } from "./movement.js";

/** Checks the indices, and resolves those that are negative. */
function resolved({ g }: Call, indices: Operand, size: number): Operand {
  if (indices instanceof Known) return indices.within(size);
  return g.arange(size).take(indices);
}

/** The sum of each coordinate times its stride, as a flat list. The coordinates broadcast to `shape`. */
function addresses({ tracing }: Call, coordinates: Operand[], strides: number[], shape: number[]): Operand {
  const count = sizeOf(shape);
  if (coordinates.every((coordinate) => coordinate instanceof Known)) {
    const columns = coordinates.map((coordinate) => coordinate.expand(shape).data);
    return Known.make([count], "i32", (at) => columns.reduce((sum, data, axis) => sum + data[at] * strides[axis], 0));
  }
  const terms = coordinates.map((coordinate, axis) => tracing.value(coordinate).mul(strides[axis]));
  const sum = terms.reduce((a, b) => a.add(b));
  return sum.expand(shape).reshape([count]);
}

/** Each place's own position along one axis of `shape`, ready to broadcast. */
function positionsAlong(shape: number[], axis: number): Known {
  const own = shape.map((size, at) => (at === axis ? size : 1));
  return Known.make(own, "i32", (at) => at);
}

/** For GatherElements and ScatterElements, where each index stands for one axis of its own place. */
function elementRows(call: Call): Operand {
  const [{ shape }, axis, indices] = [call, call.axis(0), call.inputs[1]!];
  const fits =
    indices.shape.length === shape.length && indices.shape.every((size, at) => at === axis || size <= shape[at]);
  expectShape(fits, `indices ${show(indices.shape)} must fit within ${show(shape)} outside axis ${axis}`);
  if (sizeOf(indices.shape) === 0) return Known.of([]);
  const coordinates = shape.map((size, at) =>
    at === axis ? resolved(call, indices, size) : positionsAlong(indices.shape, at),
  );
  return addresses(call, coordinates, stridesOf(shape), indices.shape);
}

interface Slices {
  /** The data's shape as a table: [rows, width]. */
  table: number[];
  rows: Operand;
  /** Of all the slices that the indices name. */
  shape: number[];
}

/** For GatherND and ScatterND, where the last axis of the indices holds coordinates. */
function slicesOf(call: Call, batchAxes: number): Slices {
  const [{ shape }, indices] = [call, call.inputs[1]!];
  const [places, depth] = [indices.shape.slice(0, -1), indices.shape.at(-1) ?? Infinity];
  const named = shape.slice(0, batchAxes + depth);
  const fits = batchAxes >= 0 && batchAxes <= places.length && batchAxes + depth <= shape.length;
  expectShape(
    fits && sameShape(places.slice(0, batchAxes), shape.slice(0, batchAxes)),
    `indices ${show(indices.shape)} do not suit data ${show(shape)} with ${batchAxes} batch axes`,
  );
  const coordinate = (size: number, axis: number) => {
    if (axis < batchAxes) return positionsAlong(places, axis);
    const column = indices.slice(places.length, axis - batchAxes, axis - batchAxes + 1);
    return resolved(call, column.reshape(places), size);
  };
  const inner = shape.slice(named.length);
  return {
    table: [sizeOf(named), sizeOf(inner)],
    rows: sizeOf(places) === 0 ? Known.of([]) : addresses(call, named.map(coordinate), stridesOf(named), places),
    shape: [...places, ...inner],
  };
}

function gatherRows(call: Call, { table, rows, shape }: Slices): Operand {
  const data = call.inputs[0]!;
  if (sizeOf(shape) === 0) return Known.of([], call.dtype, shape);
  if (!(rows instanceof Known)) return call.value(0).reshape(table).take(rows).reshape(shape);
  if (data instanceof Known && call.folds(shape)) return data.reshape(table).take(rows, 0).reshape(shape);
  return pick(call, call.value(0).reshape(table), 0, rows).reshape(shape);
}

/** How an update joins what is there. A mean is a sum until all the updates are in. */
const REDUCTIONS = {
  none: (_: number, update: number) => update,
  add: (a: number, b: number) => a + b,
  mean: (a: number, b: number) => a + b,
  mul: (a: number, b: number) => a * b,
  max: Math.max,
  min: Math.min,
};
type Reduction = keyof typeof REDUCTIONS;

/** Finds where each row of the result comes from, among the old rows and the updates. The last update wins. */
function replaceRows(call: Call, table: Value, rows: Operand, updates: Value): Value {
  const [{ g }, [height], [count]] = [call, table.shape, rows.shape];
  const both = g.concat([table, updates]);
  if (!(rows instanceof Known && call.folds([height]))) {
    return both.take(g.arange(height).scatter(0, call.tracing.value(rows), g.arange(count).add(height)));
  }
  const sources = Known.make([height], "i32", (row) => row);
  rows.data.forEach((row, at) => (sources.data[row] = height + at));
  return pick(call, both, 0, sources);
}

/**
 * Sorts the updates by their rows, and joins each with those before it that go to the same row, in log₂(n) passes.
 * The last update to a row then stands for them all.
 */
function joinedUpdates(g: Graph, rows: Value, updates: Value, join: (a: Value, b: Value) => Value) {
  const { values: sorted, indices: order } = rows.sort();
  const [count] = rows.shape;
  let joined = updates.take(order);
  for (let reach = 1; reach < count; reach *= 2) {
    const [head, tail] = joined.split([reach, count - reach]);
    const isSameRow = sorted.slice(0, reach).eq(sorted.slice(0, 0, -reach));
    joined = g.concat([head, g.where(isSameRow.unsqueeze(1), join(tail, joined.slice(0, 0, -reach)), tail)]);
  }
  return { sorted, joined };
}

function scatterOnDevice(call: Call, table: Value, rows: Operand, updates: Value, reduction: Reduction): Value {
  if (reduction === "none") return replaceRows(call, table, rows, updates);
  const targets = call.tracing.value(rows);
  if (reduction === "add") return table.scatterAdd(0, targets.unsqueeze(1).expand(updates.shape), updates);
  if (reduction === "mean") {
    const sums = scatterOnDevice(call, table, rows, updates, "add");
    const ones = (length: number) => call.g.full([length], 1, table.dtype);
    const counts = ones(table.shape[0]).scatterAdd(0, targets, ones(rows.shape[0])).unsqueeze(1);
    return call.type.integer ? sums.floorDiv(counts) : sums.div(counts);
  }
  const method = ({ mul: "mul", max: "maximum", min: "minimum" } as const)[reduction];
  const { sorted, joined } = joinedUpdates(call.g, targets, updates, (a, b) => a[method](b));
  return replaceRows(call, table, sorted, table.take(sorted)[method](joined));
}

function scatterOnHost(call: Call, data: Known, rows: Known, updates: Known, reduction: Reduction): Known {
  const width = updates.data.length / rows.data.length;
  const [joined, counts] = [data.data.slice(), data.data.map(() => 1)];
  updates.data.forEach((update, at) => {
    const place = rows.data[Math.floor(at / width)] * width + (at % width);
    joined[place] = REDUCTIONS[reduction](joined[place], update);
    if (reduction === "mean") counts[place] += 1;
  });
  const fit = (value: number) => call.type.fit(call.type.integer ? Math.floor(value) : value);
  return Known.make(data.shape, data.dtype, (at) => fit(joined[at] / counts[at]));
}

function scatterRows(call: Call, { table, rows, shape }: Slices): Operand {
  const [data, , updates] = call.inputs as Operand[];
  const [reduction, width] = [call.text("reduction", "none") as Reduction, table[1]];
  expectShape(sameShape(updates.shape, shape), `updates are ${show(updates.shape)}, but must be ${show(shape)}`);
  if (sizeOf(shape) === 0) return data;
  if (data instanceof Known && rows instanceof Known && updates instanceof Known && call.folds(data.shape)) {
    return scatterOnHost(call, data, rows, updates, reduction);
  }
  const newRows = call.value(2).reshape([rows.shape[0], width]);
  return scatterOnDevice(call, call.value(0).reshape(table), rows, newRows, reduction).reshape(data.shape);
}

const elementsOf = (call: Call): Slices => ({
  table: [sizeOf(call.shape), 1],
  rows: elementRows(call),
  shape: call.inputs[1]!.shape,
});

function oneHot(call: Call): Value {
  const [{ g }, depths, values] = [call, call.numbers(1)!, call.value(2)];
  const depth = Math.trunc(depths[0]);
  expectShape(depths.length === 1 && depth > 0, `depth ${show(depths)} must be one number, of at least 1`);
  expectShape(sameShape(values.shape, [2]), `values ${show(values.shape)} must hold an off value and an on value`);
  const [axis] = axesOf([call.number("axis", -1)], call.shape.length + 1);
  const indices = call.value(0).cast("i32").unsqueeze(axis);
  const classes = g.arange(depth).reshape(indices.shape.map((_, at) => (at === axis ? depth : 1)));
  const [off, on] = values.split(1);
  return g.where(g.where(indices.lt(0), indices.add(depth), indices).eq(classes), on, off);
}

/** Reverses the first `length` steps of each example, which have their own lengths. */
function reverseSequence(call: Call): Value {
  const [{ g, shape }, time] = [call, call.number("time_axis", 0)];
  const fits = call.number("batch_axis", 1) !== time && sameShape(call.inputs[1]!.shape, [shape[1 - time]]);
  expectShape(fits, `the lengths ${show(call.inputs[1]!.shape)} must be one for each example of ${show(shape)}`);
  const along = (x: Value, axis: number) => x.reshape(shape.map((size, at) => (at === axis ? size : 1)));
  const [steps, lengths] = [along(g.arange(shape[time]), time), along(call.value(1), 1 - time)];
  return call.value(0).gather(time, g.where(steps.lt(lengths), lengths.sub(steps).sub(1), steps).expand(shape));
}

const reduction = Object.keys(REDUCTIONS);

export const INDEXING: Record<string, Operator> = {
  GatherElements: {
    inputs: [2, 2],
    attributes: { axis: "int" },
    folds: true,
    build: (call) => gatherRows(call, elementsOf(call)),
  },
  GatherND: {
    inputs: [2, 2],
    attributes: { batch_dims: "int" },
    folds: true,
    build: (call) => gatherRows(call, slicesOf(call, call.number("batch_dims", 0))),
  },
  ScatterElements: {
    inputs: [3, 3],
    attributes: { axis: "int", reduction },
    folds: true,
    build: (call) => scatterRows(call, elementsOf(call)),
  },
  // Its name before opset 11.
  Scatter: {
    inputs: [3, 3],
    attributes: { axis: "int" },
    folds: true,
    build: (call) => scatterRows(call, elementsOf(call)),
  },
  ScatterND: {
    inputs: [3, 3],
    attributes: { reduction },
    folds: true,
    build: (call) => scatterRows(call, slicesOf(call, 0)),
  },
  ReverseSequence: { inputs: [2, 2], attributes: { batch_axis: [0, 1], time_axis: [0, 1] }, build: reverseSequence },
  OneHot: { inputs: [3, 3], attributes: { axis: "int" }, known: [1], types: (inputs) => [inputs[2]], build: oneHot },
};
