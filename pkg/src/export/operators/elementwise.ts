// Constants, arithmetic, activations and products. ONNX promotes no type, so operands are cast first.
import { range } from "../axes.js";
import type { Builder, Node, Wire } from "../builder.js";
import type { Context, Operand, Translations } from "./table.js";

/** An operator whose operands all have the result's type. */
const plain =
  (op: string, attributes: Node["attributes"] = {}) =>
  (b: Builder, inputs: Wire[], _: object, { result }: Context) =>
    b.add(
      op,
      inputs.map((input) => b.cast(input, result.type)),
      attributes,
    );

/** An operator that leaves integers as they are. */
const rounding =
  (op: string) =>
  (b: Builder, [x]: [Wire]) =>
    x.type === "float" ? b.add(op, [x]) : x;

const comparison = (op: string) => (b: Builder, inputs: Wire[]) => {
  const type = inputs.some((input) => input.type === "float") ? "float" : "int64";
  return b.add(
    op,
    inputs.map((input) => b.cast(input, type)),
    {},
    "bool",
  );
};

export function filled(b: Builder, shape: number[], value: number, type: Wire["type"]): Wire {
  const scalar = b.scalar(value, type);
  return shape.length === 0 ? scalar : b.add("Expand", [scalar, b.integers(shape)]);
}

const random =
  (op: string) =>
  (b: Builder, _: [], __: object, { result }: Context) =>
    b.add(op, [filled(b, result.shape, 0, "float")]);

/** PyTorch broadcasts ellipses of different ranks, and ONNX does not. */
function withEqualEllipses(b: Builder, equation: string, operands: Operand[]): Wire[] {
  const terms = equation.split("->")[0].split(",");
  const ranks = terms.map((term, at) => operands[at].shape.length - term.replace("...", "").length);
  return operands.map((operand, at) => {
    const start = terms[at].indexOf("...");
    const added = range(start < 0 ? 0 : Math.max(...ranks) - ranks[at]).map((axis) => start + axis);
    return added.length > 0 ? b.add("Unsqueeze", [operand, b.integers(added)]) : operand;
  });
}

export const ELEMENTWISE: Translations = {
  full: (b, _, { value }, { result }) => filled(b, result.shape, value, result.type),
  arange: (b, _, { length }) =>
    b.add(
      "Range",
      [0, length, 1].map((bound) => b.scalar(bound, "int64")),
    ),
  uniform: random("RandomUniformLike"),
  normal: random("RandomNormalLike"),
  cast: (_, [x]) => x,
  detach: (_, [x]) => x,

  add: plain("Add"),
  sub: plain("Sub"),
  mul: plain("Mul"),
  div: plain("Div"),
  pow: plain("Pow"),
  maximum: plain("Max"),
  minimum: plain("Min"),
  fmod: plain("Mod", { fmod: 1 }),
  quotient(b, [x, divisor], _, { result }) {
    const isPlain = result.type === "float" || Array.from(b.constants.get(divisor.name)?.data ?? [0]).every(Boolean);
    if (isPlain) return b.add("Div", [b.cast(x, result.type), b.cast(divisor, result.type)]);
    // An integer over 0 is 0 here, and may end another runtime's process.
    const isSound = b.cast(divisor, "bool");
    const quotient = b.add("Div", [x, b.add("Where", [isSound, divisor, b.scalar(1, "int64")], {}, "int64")]);
    return b.add("Where", [isSound, quotient, b.scalar(0, "int64")], {}, "int64");
  },

  eq: comparison("Equal"),
  ne: (b, inputs) => b.add("Not", [comparison("Equal")(b, inputs)]),
  lt: comparison("Less"),
  le: comparison("LessOrEqual"),
  gt: comparison("Greater"),
  ge: comparison("GreaterOrEqual"),
  isNan: (b, [x]) => b.add("IsNaN", [b.float(x)], {}, "bool"),
  where: (b, [condition, yes, no], _, { result: { type } }) =>
    b.add("Where", [b.cast(condition, "bool"), b.cast(yes, type), b.cast(no, type)], {}, type),

  neg: plain("Neg"),
  abs: plain("Abs"),
  sign: plain("Sign"),
  floor: rounding("Floor"),
  ceil: rounding("Ceil"),
  round: rounding("Round"),
  exp: plain("Exp"),
  log: plain("Log"),
  sqrt: plain("Sqrt"),
  sin: plain("Sin"),
  cos: plain("Cos"),
  tan: plain("Tan"),
  atan: plain("Atan"),
  erf: plain("Erf"),
  clamp(b, [x], { min, max }, { result: { type } }) {
    const within = (bound: number) => (type === "float" ? bound : Math.min(Math.max(bound, -(2 ** 31)), 2 ** 31 - 1));
    return b.add("Clip", [b.cast(x, type), b.scalar(within(min), type), b.scalar(within(max), type)]);
  },

  relu: (b, [x]) => (x.type === "float" ? b.add("Relu", [x]) : b.add("Max", [x, b.scalar(0, x.type)])),
  leakyRelu: (b, [x], { slope }) => b.add("LeakyRelu", [b.float(x)], { alpha: { float: slope } }),
  elu: (b, [x], { alpha }) => b.add("Elu", [b.float(x)], { alpha: { float: alpha } }),
  sigmoid: plain("Sigmoid"),
  tanh: plain("Tanh"),
  softplus: plain("Softplus"),
  gelu: (b, [x], { tanh }) => b.add("Gelu", [b.float(x)], { approximate: tanh ? "tanh" : "none" }),

  matmul: plain("MatMul"),
  einsum(b, inputs, attributes, context) {
    const equation = attributes.equation.replace(/\s/g, "");
    return plain("Einsum", { equation })(b, withEqualEllipses(b, equation, inputs), {}, context);
  },
};
