import * as check from "../check.js";
import { watchArguments } from "../ignored.js";
import { checkShape, isInteger, isIntegerType, toTensor, wordsOf } from "../tensor.js";
import type { DType, TensorLike } from "../types.js";
import { numbersAfter } from "./forms.js";
import { zerosAndOnes } from "./slips.js";
import type { Trace } from "./trace.js";
import type { Operand, Value } from "./value.js";
import type { Variable } from "./variable.js";

const sizes = (shape: number[], operation: string) => checkShape(shape, `${operation}: the shape`);

/** The operations that are not methods of a Value. Plain numbers give f32 unless a dtype is named. */
export class Graph {
  readonly #trace: Trace;

  /** @internal */
  constructor(trace: Trace) {
    this.#trace = trace;
  }

  constant(value: TensorLike | number): Value {
    if (typeof value === "number") return this.full([], value);
    const tensor = toTensor(value, "the constant");
    const shape = Uint32Array.from(tensor.shape);
    const constant = this.#trace.value(this.#trace.handle.constant(wordsOf(tensor), shape, isInteger(tensor)));
    this.#trace.recorder?.constant(constant, tensor);
    const { data } = tensor;
    if (!isInteger(tensor) && data.every((item) => item === 0 || item === 1) && data.includes(1)) {
      zerosAndOnes.add(constant);
    }
    return constant;
  }

  full(shape: number[], value: number, dtype: DType = "f32"): Value {
    const integer = isIntegerType(dtype);
    check.number(value, "full: the value");
    check.expect(!integer || (Math.trunc(value) | 0) === Math.trunc(value), "full: the value", "within i32", value);
    return this.#trace.add("full", [], { shape: sizes(shape, "full"), value, dtype });
  }

  /** As Python's range: `(length)` or `(start, end, step)`. It is i32 if those are all whole. */
  arange(lengthOrStart: number, end?: number, step = 1): Value {
    if (end === undefined && step === 1)
      return this.#trace.add("arange", [], { length: sizes([lengthOrStart], "arange")[0] });
    const bounds = end === undefined ? [0, lengthOrStart, step] : [lengthOrStart, end, step];
    const [start, stop] = bounds;
    const isSound = bounds.every(Number.isFinite) && step !== 0 && (stop - start) / step >= 0;
    check.expect(isSound, "arange: start, end and step", "finite, with a step that leads to the end", bounds);
    const steps = this.arange(Math.ceil((stop - start) / step));
    return (bounds.every((bound) => (bound | 0) === bound) ? steps : steps.cast("f32")).mul(step).add(start);
  }

  /** From `low` up to `high`. Fresh on each run; the same seed gives the same stream on every backend. */
  uniform(shape: number[], low = 0, high = 1): Value {
    const drawn = this.#trace.add("uniform", [], { shape: sizes(shape, "uniform") });
    return low === 0 && high === 1 ? drawn : drawn.mul(high - low).add(low);
  }

  normal(shape: number[], mean = 0, std = 1): Value {
    const drawn = this.#trace.add("normal", [], { shape: sizes(shape, "normal") });
    return mean === 0 && std === 1 ? drawn : drawn.mul(check.amount(std, "normal: std")).add(mean);
  }

  concat(values: Value[], axis = 0): Value {
    return this.#trace.add("concat", check.list(values, "concat: the values"), { axis });
  }

  stack(values: Value[], axis = 0): Value {
    return this.#trace.add("stack", check.list(values, "stack: the values"), { axis });
  }

  /** Einstein summation, such as "bij,bjk->bik". */
  einsum(equation: string, values: Value[]): Value {
    return this.#trace.add("einsum", check.list(values, "einsum: the values"), { equation });
  }

  where(condition: Value, a: Operand, b: Operand): Value {
    return this.#trace.add("where", [condition, this.#trace.operand(a, b), this.#trace.operand(b, a)], {});
  }

  /** Gradients of a scalar. They are ordinary Values, so they can be differentiated again. */
  grad(loss: Value, withRespectTo: Value[]): Value[] {
    const trace = this.#trace;
    const nodes = trace.handle.grad(trace.node(loss, "grad: the loss"), trace.nodes(withRespectTo, "grad's targets"));
    return Array.from(nodes, (node) => trace.value(node));
  }

  /** Takes effect when the run ends: reads within the run see the old value. */
  assign(variable: Variable, value: Value): void {
    const trace = this.#trace;
    trace.handle.assign(trace.variable(variable, "assign: the target"), trace.node(value, "assign: the value"));
  }
}

watchArguments(
  Graph.prototype,
  { full: 3, arange: 3, uniform: 3, normal: 3, concat: 2, stack: 2 },
  {
    arange: numbersAfter(1, "arange(start, end, step)"),
    uniform: numbersAfter(1, "uniform(shape, low, high)"),
    normal: numbersAfter(1, "normal(shape, mean, std)"),
  },
);
