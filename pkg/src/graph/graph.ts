import * as check from "../check.js";
import { checkShape, isInteger, isIntegerType, toTensor, wordsOf } from "../tensor.js";
import type { DType, TensorLike } from "../types.js";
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
    return this.#trace.value(this.#trace.handle.constant(wordsOf(tensor), shape, isInteger(tensor)));
  }

  full(shape: number[], value: number, dtype: DType = "f32"): Value {
    const integer = isIntegerType(dtype);
    check.number(value, "full: the value");
    check.expect(!integer || (Math.trunc(value) | 0) === Math.trunc(value), "full: the value", "within i32", value);
    return this.#trace.add("full", [], { shape: sizes(shape, "full"), value, dtype });
  }

  /** 0, 1, 2 and so on, as i32. */
  arange(length: number): Value {
    return this.#trace.add("arange", [], { length: sizes([length], "arange")[0] });
  }

  /** From 0 up to 1. Fresh on each run; the same seed gives the same stream on every backend. */
  uniform(shape: number[]): Value {
    return this.#trace.add("uniform", [], { shape: sizes(shape, "uniform") });
  }

  normal(shape: number[]): Value {
    return this.#trace.add("normal", [], { shape: sizes(shape, "normal") });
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
