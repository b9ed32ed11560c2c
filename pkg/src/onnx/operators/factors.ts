// Keeps quantised weights as codes, so that they keep their size and the integer kernels multiply them.
//
// A quantised tensor is traced as `(codes + offset) * scale`. A product or a gather reads the codes instead, and applies
// the other two to its result. The whole tensor is then left unread, and the compiler drops it.
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../tensor.js";
import { Call, type Factors, type Operand, type Tracing } from "../call.js";
import { FLOAT } from "../elements.js";
import { Known, broadcastShapes, range } from "../known.js";
import { LAYERS } from "./layers.js";
import { WINDOWS } from "./windows.js";

export type Product = "MatMul" | "Gemm" | "Conv";

export const floatOf = (tracing: Tracing, operand: Operand): Value => {
  if (operand instanceof Known) return tracing.value(new Known(operand.data, operand.shape, "f32"));
  return operand.dtype === "f32" ? operand : operand.cast("f32");
};

/** Gives the tensor, and notes what it is made of. */
export function compose(tracing: Tracing, given: Factors): Value {
  const isZero = given.offset instanceof Known && !given.offset.data.some(Boolean);
  const factors = isZero ? { ...given, offset: undefined } : given;
  const { codes, offset, scale } = factors;
  const whole = offset ? codes.add(floatOf(tracing, offset)) : codes;
  const value = scale ? whole.mul(scale) : whole.reshape(whole.shape);
  tracing.factors.set(value, factors);
  return value;
}

function difference(tracing: Tracing, a: Operand, b: Operand): Operand {
  if (a === b) return Known.of([0], "f32", []);
  if (!(a instanceof Known && b instanceof Known)) return floatOf(tracing, a).sub(floatOf(tracing, b));
  const shape = broadcastShapes([a.shape, b.shape]);
  const [left, right] = [a.expand(shape).data, b.expand(shape).data];
  return Known.make(shape, "f32", (at) => left[at] - right[at]);
}

/** `(x - zero) * scale`, where those two are scalars or have the rank of `x`. */
export function dequantise(tracing: Tracing, x: Operand, zero?: Operand, scale?: Value): Value {
  const noted = tracing.factors.get(x);
  const { codes, offset, isStored }: Factors =
    noted && !noted.scale ? noted : { codes: floatOf(tracing, x), isStored: false };
  const shifted = zero ? difference(tracing, offset ?? Known.of([0], "f32", []), zero) : offset;
  return compose(tracing, { codes, offset: shifted, scale, isStored });
}

/** The same change to a tensor's offset and scale, unless they are scalars. */
function mapFactors(tracing: Tracing, factors: Factors, codes: Value, change: (factor: Value) => Value): Value {
  const map = <T extends Operand>(factor?: T) => (factor?.shape.length ? change(floatOf(tracing, factor)) : factor);
  return compose(tracing, { ...factors, codes, offset: map(factors.offset), scale: map(factors.scale) });
}

/** The weight's factors, if they are the same all along each of the product's sums. */
function usable(call: Call, kind: Product, weight: Operand): { factors: Factors; outputs: number } | undefined {
  const factors = call.tracing.factors.get(weight);
  if (!factors?.isStored || (kind === "Conv" ? call.number("group", 1) !== 1 : weight.shape.length !== 2)) return;
  const outputs = kind === "Conv" || (kind === "Gemm" && call.number("transB", 0)) ? 0 : 1;
  const isPerOutput = (factor?: Operand) => !factor?.shape.some((size, axis) => size !== 1 && axis !== outputs);
  return isPerOutput(factors.offset) && isPerOutput(factors.scale) ? { factors, outputs } : undefined;
}

/** A product with no bias, which takes its attributes from the call. */
export function product(call: Call, kind: Product, x: Value, weight: Value): Value {
  const { tracing } = call;
  const operator = kind === "Conv" ? WINDOWS.Conv : LAYERS[kind];
  const multiply = (a: Value, b: Value) =>
    operator.build(new Call(tracing, { ...call.step, types: [FLOAT] }, [a, b])) as Value;
  const found = usable(call, kind, weight);
  if (!found) return multiply(x, weight);

  const { codes, offset, scale } = found.factors;
  // Whole inputs are multiplied exactly, so their scale is left for afterwards too.
  const own = tracing.factors.get(x);
  const inputScale = own?.scale?.shape.length === 0 ? own.scale : undefined;
  const input = inputScale ? compose(tracing, { ...own!, scale: undefined }) : x;
  const perOutput = (factor: Operand) => alongOutputs(floatOf(tracing, factor), kind, x.shape.length);
  let y = multiply(input, codes);
  if (offset) y = y.add(multiply(input, call.g.full(codes.shape.with(found.outputs, 1), 1)).mul(perOutput(offset)));
  const scales = [inputScale, scale && perOutput(scale)].filter((factor) => factor !== undefined);
  return scales.length > 0 ? y.mul(scales.reduce((a, b) => a.mul(b))) : y;
}

/** A number for each output, shaped to broadcast against the result of a product whose input has `rank` axes. */
export function alongOutputs(numbers: Value, kind: Product, rank: number): Value {
  return numbers.reshape([sizeOf(numbers.shape), ...range(kind === "Conv" ? rank - 2 : 0).fill(1)]);
}

function productWithBias(call: Call, kind: Product): Value | undefined {
  if (!usable(call, kind, call.inputs[1]!)) return undefined;
  const [y, bias] = [product(call, kind, call.value(0), call.value(1)), call.optional(2)];
  if (!bias) return y;
  const added = kind === "Conv" ? alongOutputs(bias, kind, y.shape.length) : bias.mul(call.number("beta", 1));
  return y.add(added.expand(y.shape));
}

/** The result of an ordinary operator that can work on a stored weight's codes, if it has such an input. */
export function withFactors(call: Call): Value | undefined {
  const { tracing, step } = call;
  if (tracing.factors.size === 0) return undefined;
  if (step.op === "MatMul" || step.op === "Gemm" || step.op === "Conv") return productWithBias(call, step.op);
  const factors = tracing.factors.get(call.inputs[0]!);
  if (!factors?.isStored || call.shape.length !== 2) return undefined;
  if (step.op === "Transpose" && String(call.list("perm") ?? [1, 0]) === "1,0") {
    return mapFactors(tracing, factors, factors.codes.transpose(0, 1), (factor) => factor.transpose(0, 1));
  }
  if (step.op !== "Gather") return undefined;
  const take = (x: Value) => x.expand(call.shape).take(call.value(1), call.axis(0));
  return mapFactors(tracing, { ...factors, isStored: false }, take(factors.codes), take);
}
