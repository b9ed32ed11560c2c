// Operators whose results have a size that depends on the data. The host runs them.
import { show } from "../../check.js";
import { sizeOf } from "../../tensor.js";
import { type Call, type Operand, type Operator, expectShape } from "../call.js";
import { INT64 } from "../elements.js";
import { Known, stridesOf } from "../known.js";
import { pick } from "./movement.js";

function positionsOfTrue({ data }: Known): number[] {
  const positions: number[] = [];
  for (let at = 0; at < data.length; at++) if (data[at] !== 0) positions.push(at);
  return positions;
}

function nonZero(call: Call): Known {
  const positions = positionsOfTrue(call.inputs[0] as Known);
  // A scalar counts as a vector, as in onnxruntime.
  const shape = call.shape.length > 0 ? call.shape : [1];
  const [strides, count] = [stridesOf(shape), positions.length];
  return Known.make([shape.length, count], "i32", (at) => {
    const axis = Math.floor(at / count);
    return Math.floor(positions[at % count] / strides[axis]) % shape[axis];
  });
}

function compress(call: Call): Operand {
  const [isFlat, condition] = [!call.list("axis"), call.inputs[1] as Known];
  expectShape(condition.shape.length === 1, `the condition ${show(condition.shape)} must be a vector`);
  const x = isFlat ? call.inputs[0]!.reshape([sizeOf(call.shape)]) : call.inputs[0]!;
  const axis = isFlat ? 0 : call.axis();
  const kept = Known.of(positionsOfTrue(condition).filter((at) => at < x.shape[axis]));
  return x instanceof Known ? x.take(kept, axis) : pick(call, x, axis, kept);
}

/** The distinct elements, where each first is, which of them each element is, and how often each occurs. */
function unique(call: Call): Known[] {
  const { data } = call.inputs[0] as Known;
  const firsts = new Map<number, number>();
  data.forEach((value, at) => firsts.has(value) || firsts.set(value, at));
  const values = Float64Array.from(firsts.keys());
  if (call.number("sorted", 1)) values.sort();
  const places = new Map([...values].map((value, at) => [value, at]));
  const inverse = data.map((value) => places.get(value)!);
  const counts = values.map(() => 0);
  for (const place of inverse) counts[place] += 1;
  const indices = [values.map((value) => firsts.get(value)!), inverse, counts];
  return [Known.of(values, call.dtype), ...indices.map((list) => Known.of(list))];
}

/** Five numbers for each box: its low and its high edge on one axis, those on the other, and its area. */
function edgesOf(boxes: Float64Array, areCentred: boolean): Float32Array {
  const edges = new Float32Array((boxes.length / 4) * 5);
  for (let box = 0; box < boxes.length / 4; box++) {
    const at = 5 * box;
    for (let axis = 0; axis < 2; axis++) {
      const [a, b] = [boxes[4 * box + axis], boxes[4 * box + 2 + axis]];
      edges[at + 2 * axis] = areCentred ? a - b / 2 : Math.min(a, b);
      edges[at + 2 * axis + 1] = areCentred ? a + b / 2 : Math.max(a, b);
    }
    edges[at + 4] = Math.fround(edges[at + 1] - edges[at]) * Math.fround(edges[at + 3] - edges[at + 2]);
  }
  return edges;
}

/** The intersection of two boxes over their union, in f32 as other runtimes have it. */
function overlap(edges: Float32Array, a: number, b: number): number {
  const { fround, min, max } = Math;
  const height = fround(min(edges[a + 1], edges[b + 1]) - max(edges[a], edges[b]));
  const width = fround(min(edges[a + 3], edges[b + 3]) - max(edges[a + 2], edges[b + 2]));
  if (!(height > 0 && width > 0)) return 0;
  const shared = fround(height * width);
  return fround(shared / fround(fround(edges[a + 4] + edges[b + 4]) - shared));
}

/**
 * The boxes that have been kept, by the cells of a grid that they reach into. Only those that share a cell with a box can
 * overlap it, so the cost is not quadratic where a detector has moved each class's boxes apart from the others'.
 */
class Kept {
  static readonly SIDE = 64;
  readonly #cells: number[][] = Array.from({ length: Kept.SIDE ** 2 }, () => []);
  readonly #low: number = Infinity;
  /** Cells in a unit of length. */
  readonly #density: number;

  constructor(private readonly edges: Float32Array) {
    let [high, lengths] = [-Infinity, 0];
    for (let at = 0; at < edges.length; at += 5) {
      if (!Number.isFinite(edges[at + 4])) continue;
      this.#low = Math.min(this.#low, edges[at], edges[at + 2]);
      high = Math.max(high, edges[at + 1], edges[at + 3]);
      lengths += Math.sqrt(Math.abs(edges[at + 4]));
    }
    // A cell is no smaller than a typical box.
    this.#density = 1 / Math.max((high - this.#low) / Kept.SIDE, lengths / (edges.length / 5));
  }

  #line(edge: number): number {
    return Math.min(Math.max(Math.floor((this.edges[edge] - this.#low) * this.#density), 0), Kept.SIDE - 1) || 0;
  }

  /** Whether `test` holds for any cell that a box reaches into. */
  #some(box: number, test: (cell: number[]) => boolean): boolean {
    const [bottom, left, right] = [this.#line(5 * box + 1), this.#line(5 * box + 2), this.#line(5 * box + 3)];
    for (let row = this.#line(5 * box); row <= bottom; row++) {
      for (let column = left; column <= right; column++) if (test(this.#cells[row * Kept.SIDE + column])) return true;
    }
    return false;
  }

  /** Keeps a box, unless it overlaps one by more than `limit`. */
  offer(box: number, limit: number): boolean {
    const isHidden = (other: number) => overlap(this.edges, 5 * box, 5 * other) > limit;
    if (this.#some(box, (cell) => cell.some(isHidden))) return false;
    this.#some(box, (cell) => cell.push(box) < 0);
    return true;
  }

  /** Forgets the boxes, which are all that were kept. */
  clear(boxes: number[]): void {
    for (const box of boxes) this.#some(box, (cell) => (cell.length = 0) < 0);
  }
}

function suppress(call: Call): Known {
  const [boxes, scores] = call.inputs as Known[];
  const [batches, classes, count] = scores.shape;
  const fits = scores.shape.length === 3 && String(boxes.shape) === String([batches, count, 4]);
  expectShape(fits, `boxes ${show(boxes.shape)} must be [batch, count, 4], for scores ${show(scores.shape)}`);
  const [most = 0, limit = 0, lowest] = [2, 3, 4].map((at) => call.numbers(at)?.[0]);
  expectShape(limit >= 0 && limit <= 1, `iou_threshold must be from 0 to 1, not ${limit}`);
  const found: number[] = [];
  for (let batch = 0; batch < batches; batch++) {
    const own = boxes.data.subarray(4 * batch * count, 4 * (batch + 1) * count);
    const kept = new Kept(edgesOf(own, call.number("center_point_box", 0) === 1));
    for (let label = 0; label < classes; label++) {
      const score = scores.data.subarray((batch * classes + label) * count);
      const candidates: number[] = [];
      for (let box = 0; box < count; box++) if (lowest === undefined || score[box] > lowest) candidates.push(box);
      const chosen: number[] = [];
      for (const box of candidates.sort((a, b) => score[b] - score[a])) {
        if (chosen.length >= most) break;
        if (kept.offer(box, limit)) chosen.push(box);
      }
      for (const box of chosen) found.push(batch, label, box);
      kept.clear(chosen);
    }
  }
  return Known.of(found, "i32", [found.length / 3, 3]);
}

const onHost = { folds: true, selects: true };

export const SELECTION: Record<string, Operator> = {
  NonZero: { ...onHost, known: [0], types: () => [INT64], build: nonZero },
  Unique: {
    ...onHost,
    outputs: 4,
    attributes: { sorted: [0, 1] },
    known: [0],
    types: ([x]) => [x, INT64, INT64, INT64],
    build: unique,
  },
  Compress: { ...onHost, inputs: [2, 2], attributes: { axis: "int" }, known: [1], build: compress },
  NonMaxSuppression: {
    ...onHost,
    inputs: [2, 5],
    attributes: { center_point_box: [0, 1] },
    known: [0, 1, 2, 3, 4],
    types: () => [INT64],
    build: suppress,
  },
};
