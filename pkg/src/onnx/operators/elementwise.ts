// Arithmetic, comparisons and casts.
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import type { Call, Operand, Operator } from "../call.js";
import { BOOL, ELEMENTS, FLOAT } from "../elements.js";
import { Known, broadcastShapes } from "../known.js";

type OnDevice = (values: Value[], call: Call) => Value;
type OnHost = (...numbers: number[]) => number | boolean;

function quotient({ tracing: { trace } }: Call, a: Value, b: Value): Value {
  return trace.add("quotient", [a, b], {});
}

/** With the sign of `a` if `truncated`, as in C, and otherwise with that of `b`, as in Python. */
function remainder(call: Call, a: Value, b: Value, truncated: boolean): Value {
  const areIntegers = a.dtype === "i32" && b.dtype === "i32";
  const rest = areIntegers ? a.sub(quotient(call, a, b).mul(b)) : call.tracing.trace.add("fmod", [a, b], {});
  return truncated ? rest : call.g.where(rest.sign().mul(b.sign()).lt(0), rest.add(b), rest);
}

/** An i32 wrapped round into the range of the call's 8-bit or 16-bit type. */
function wrap(call: Call, x: Value): Value {
  const { integer, bytes, fit } = call.type;
  if (!integer || bytes > 2 || call.type === BOOL) return x;
  const span = 256 ** bytes;
  const low = fit(-1) < 0 ? -span / 2 : 0;
  return remainder(call, x.cast("i32").sub(low), call.g.full([], span, "i32"), false).add(low);
}

function apply(call: Call, operands: Operand[], onDevice: OnDevice, onHost?: OnHost): Operand {
  const shape = broadcastShapes(operands.map((operand) => operand.shape));
  if (onHost && call.folds(shape) && operands.every((operand) => operand instanceof Known)) {
    const columns = operands.map((operand) => operand.expand(shape).data);
    const numbers = columns.map(() => 0);
    return Known.make(shape, call.dtype, (at) => {
      for (let column = 0; column < columns.length; column++) numbers[column] = columns[column][at];
      return call.type.fit(Number(onHost(...numbers)));
    });
  }
  return wrap(
    call,
    onDevice(
      operands.map((operand) => call.tracing.value(operand)),
      call,
    ),
  );
}

/** An operator that works on each element. With `onHost`, it folds. */
export function map(arity: number, onDevice: OnDevice, onHost?: OnHost, more?: Partial<Operator>): Operator {
  const build = (call: Call) => apply(call, call.inputs as Operand[], onDevice, onHost);
  return { inputs: [arity, arity], folds: onHost !== undefined, build, ...more };
}

const test = (arity: number, onDevice: OnDevice, onHost: OnHost) =>
  map(arity, onDevice, onHost, { types: () => [BOOL] });
const variadic = (method: "add" | "maximum" | "minimum", onHost: OnHost) =>
  map(1, (values) => values.reduce((a, b) => a[method](b)), onHost, { inputs: [1, Infinity] });

function roundToEven(x: number): number {
  return Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x);
}

const cast = (call: Call) =>
  apply(
    call,
    [call.inputs[0]!],
    ([x]) => (call.type === BOOL ? x.ne(0) : x.cast(call.dtype)),
    (x) => x,
  );
/** These two apply only to 8-bit floats, which are refused as types. */
const CAST_ATTRIBUTES = { saturate: "int", round_mode: "string" } as const;

function clip(call: Call): Operand {
  const bounds = ["min", "max"].map((name, at) => {
    const [input, old] = [call.inputs[at + 1], call.list(name)];
    if (input && old) throw new RlxError("format", `${name} is given both as an input and as an attribute`);
    return input?.reshape([]) ?? (old && Known.of(old, "f32", []));
  });
  let x = call.inputs[0]!;
  const [low, high] = bounds;
  // Not maximum and minimum, which pass half of the gradient at a bound.
  const raise: OnDevice = ([y, bound]) => call.g.where(y.lt(bound), bound, y);
  const isRelu = low instanceof Known && low.data[0] === 0;
  if (low) x = apply(call, [x, low], isRelu ? ([y]) => y.relu() : raise, Math.max);
  if (high) x = apply(call, [x, high], ([y, bound]) => call.g.where(y.gt(bound), bound, y), Math.min);
  return x;
}

const LARGEST_FLOAT = 3.4028234663852886e38;

function isInf(call: Call): Operand {
  const [negative, positive] = [call.number("detect_negative", 1), call.number("detect_positive", 1)];
  return apply(
    call,
    [call.inputs[0]!],
    ([x]) => x.lt(-LARGEST_FLOAT).mul(negative).add(x.gt(LARGEST_FLOAT).mul(positive)),
    (x) => (x === -Infinity ? negative : x === Infinity ? positive : 0),
  );
}

export const ELEMENTWISE: Record<string, Operator> = {
  Add: map(
    2,
    ([a, b]) => a.add(b),
    (a, b) => a + b,
  ),
  Sub: map(
    2,
    ([a, b]) => a.sub(b),
    (a, b) => a - b,
  ),
  Mul: map(
    2,
    ([a, b]) => a.mul(b),
    (a, b) => a * b,
  ),
  Div: {
    inputs: [2, 2],
    folds: true,
    build(call) {
      const onHost = (a: number, b: number) => (call.type.integer && b === 0 ? 0 : a / b);
      return apply(call, call.inputs as Operand[], ([a, b]) => quotient(call, a, b), onHost);
    },
  },
  // PyTorch's TorchScript exporter writes one in each multi-head attention, to resolve an axis.
  Mod: {
    inputs: [2, 2],
    attributes: { fmod: [0, 1] },
    folds: true,
    build(call) {
      const truncated = call.number("fmod", 0) === 1;
      const onHost = (a: number, b: number) => (a % b) + (!truncated && (a % b) * b < 0 ? b : 0);
      return apply(call, call.inputs as Operand[], ([a, b]) => remainder(call, a, b, truncated), onHost);
    },
  },
  Pow: map(
    2,
    ([a, b]) => a.pow(b),
    (a, b) => (a === 1 ? 1 : a ** b),
  ),
  Sum: variadic("add", (...numbers) => numbers.reduce((a, b) => a + b)),
  Mean: map(
    1,
    (values) => values.reduce((a, b) => a.add(b)).div(values.length),
    (...numbers) => numbers.reduce((a, b) => a + b) / numbers.length,
    { inputs: [1, Infinity] },
  ),
  Max: variadic("maximum", Math.max),
  Min: variadic("minimum", Math.min),
  Clip: { inputs: [1, 3], attributes: { min: "float", max: "float" }, folds: true, build: clip },

  Equal: test(
    2,
    ([a, b]) => a.eq(b),
    (a, b) => a === b,
  ),
  Less: test(
    2,
    ([a, b]) => a.lt(b),
    (a, b) => a < b,
  ),
  LessOrEqual: test(
    2,
    ([a, b]) => a.le(b),
    (a, b) => a <= b,
  ),
  Greater: test(
    2,
    ([a, b]) => a.gt(b),
    (a, b) => a > b,
  ),
  GreaterOrEqual: test(
    2,
    ([a, b]) => a.ge(b),
    (a, b) => a >= b,
  ),
  And: test(2, ([a, b]) => a.minimum(b), Math.min),
  Or: test(2, ([a, b]) => a.maximum(b), Math.max),
  Xor: test(
    2,
    ([a, b]) => a.ne(b),
    (a, b) => a !== b,
  ),
  Not: test(
    1,
    ([x]) => x.eq(0),
    (x) => x === 0,
  ),
  IsNaN: test(1, ([x]) => x.isNan(), Number.isNaN),
  IsInf: {
    attributes: { detect_negative: [0, 1], detect_positive: [0, 1] },
    folds: true,
    types: () => [BOOL],
    build: isInf,
  },
  Where: map(
    3,
    ([condition, a, b], { g }) => g.where(condition, a, b),
    (condition, a, b) => (condition ? a : b),
    {
      types: (inputs) => [inputs[1]],
    },
  ),

  Cast: {
    attributes: { to: "int", ...CAST_ATTRIBUTES },
    required: ["to"],
    folds: true,
    types: (_, { attributes }) => [ELEMENTS[attributes.get("to")?.value as number] ?? FLOAT],
    build: cast,
  },
  CastLike: {
    inputs: [2, 2],
    attributes: CAST_ATTRIBUTES,
    unread: 1,
    folds: true,
    types: (inputs) => [inputs[1]],
    build: cast,
  },

  Abs: map(1, ([x]) => x.abs(), Math.abs),
  Neg: map(
    1,
    ([x]) => x.neg(),
    (x) => -x,
  ),
  Sign: map(1, ([x]) => x.sign(), Math.sign),
  Floor: map(1, ([x]) => x.floor(), Math.floor),
  Ceil: map(1, ([x]) => x.ceil(), Math.ceil),
  Round: map(1, ([x]) => x.round(), roundToEven),
  Reciprocal: map(
    1,
    ([x], { g }) => g.constant(1).div(x),
    (x) => 1 / x,
  ),
  Sqrt: map(1, ([x]) => x.sqrt(), Math.sqrt),
  Exp: map(1, ([x]) => x.exp(), Math.exp),
  Log: map(1, ([x]) => x.log(), Math.log),
  Expm1: map(1, ([x]) => x.expm1(), Math.expm1),
  Log1p: map(1, ([x]) => x.log1p(), Math.log1p),
  Erf: map(1, ([x]) => x.erf()),
};
