// Reductions, and the other operators that work along one axis.
import type { AttributesOf } from "../../graph/trace.js";
import { axesOf, axisOf } from "../axes.js";
import type { Builder, Wire } from "../builder.js";
import { filled } from "./elementwise.js";
import type { Context, Operand, Translations } from "./table.js";

/** Runs `build` along an axis. ONNX gives a scalar no axis, so that is lent one. */
function along(b: Builder, x: Operand, axis: number, build: (x: Wire, axis: number, size: number) => Wire[]): Wire[] {
  if (x.shape.length === 0) return build(b.reshape(x, [1]), 0, 1).map((result) => b.reshape(result, []));
  const own = axisOf(axis, x.shape.length);
  return build(x, own, x.shape[own]);
}

const reduction =
  (op: string) =>
  (b: Builder, [x]: [Operand], { axes, keepDims }: AttributesOf<"sum">, { result }: Context) => {
    const typed = b.cast(x, result.type);
    if (x.shape.length === 0) return op === "ReduceL2" ? b.add("Abs", [typed]) : typed;
    return b.add(op, [typed, b.integers(axesOf(axes, x.shape.length))], { keepdims: Number(keepDims) });
  };

const position =
  (op: string) =>
  (b: Builder, [x]: [Operand], { axis, keepDims }: AttributesOf<"argmaxWith">, { result }: Context) => {
    if (typeof axis === "number" && x.shape.length > 0) {
      return b.add(op, [x], { axis, keepdims: Number(keepDims) }, "int64");
    }
    return b.reshape(b.add(op, [b.add("Reshape", [x, b.integers([-1])])], { axis: 0 }, "int64"), result.shape);
  };

const softmax =
  (op: string) =>
  (b: Builder, [x]: [Operand], attributes: { axis: number }) =>
    along(b, x, attributes.axis, (line, axis) => [b.add(op, [b.float(line)], { axis })]);

/** TopK is stable, so with all of an axis it is a sort. */
function top(b: Builder, x: Operand, given: number, isLargest: boolean, count?: number): Wire[] {
  if ((count ?? x.shape.at(given)) === 0) {
    return ([x.type, "int64"] as const).map((type) => filled(b, x.shape.with(given, 0), 0, type));
  }
  return along(b, x, given, (line, axis, size) =>
    b.several("TopK", [line, b.integers([count ?? size])], { axis, largest: Number(isLargest) }, [x.type, "int64"]),
  );
}

export const REDUCTIONS: Translations = {
  sum: reduction("ReduceSum"),
  mean: reduction("ReduceMean"),
  max: reduction("ReduceMax"),
  min: reduction("ReduceMin"),
  prod: reduction("ReduceProd"),
  norm: reduction("ReduceL2"),
  logsumexp: reduction("ReduceLogSumExp"),
  argmaxWith: position("ArgMax"),
  argminWith: position("ArgMin"),
  softmax: softmax("Softmax"),
  logSoftmax: softmax("LogSoftmax"),
  cumsum: (b, [x], attributes) =>
    along(b, x, attributes.axis, (line, axis) => [b.add("CumSum", [line, b.scalar(axis, "int64")])]),
  sort: (b, [x], { axis, descending }) => top(b, x, axis, descending),
  topk: (b, [x], { k, axis }) => top(b, x, axis, true, k),
};
