// Quantising, and the operators that take quantised tensors. Codes are held as whole f32 numbers, so that gradients pass.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../tensor.js";
import { Call, type Operand, type Operator, expectShape } from "../call.js";
import { ELEMENTS, type Element, FLOAT, INT32, UINT8, limitsOf } from "../elements.js";
import { Known } from "../known.js";
import type { FileNode } from "../proto.js";
import { type Product, alongOutputs, compose, dequantise, floatOf, product } from "./factors.js";
import { RECURRENT } from "./recurrent.js";
import { WINDOWS } from "./windows.js";

const float = (call: Call, at: number) => floatOf(call.tracing, call.inputs[at]!);

/** A scale or a zero point that is one number or a vector along `axis`, as a scalar or with the rank of `shape`. */
function along<T extends Operand>(factor: T, shape: number[], axis: number): T {
  if (sizeOf(factor.shape) === 1) return factor.shape.length > 0 ? (factor.reshape([]) as T) : factor;
  if (factor.shape.length === shape.length && shape.length > 1) return factor;
  const fits = factor.shape.length === 1 && factor.shape[0] === shape.at(axis);
  expectShape(fits, `a scale or a zero point of ${show(factor.shape)} does not fit axis ${axis} of ${show(shape)}`);
  return factor.reshape(shape.map(() => 1).with(axis, factor.shape[0])) as T;
}

/** The input `at` of QuantizeLinear or DequantizeLinear, made to broadcast against the first. */
function factorOf(call: Call, at: number): Operand | undefined {
  const [factor, size, { shape }] = [call.inputs[at], call.number("block_size", 0), call];
  if (!factor) return undefined;
  if (sizeOf(factor.shape) === 1) return along(factor, shape, 0);
  const axis = call.axis(1);
  if (size === 0) return along(factor, shape, axis);
  const blocks = shape.with(axis, Math.ceil(shape[axis] / size));
  expectShape(
    String(factor.shape) === String(blocks),
    `${show(factor.shape)} must be ${show(blocks)}, for blocks of ${size}`,
  );
  const blockOfEach = Known.make([shape[axis]], "i32", (place) => Math.floor(place / size));
  return floatOf(call.tracing, factor).take(call.tracing.value(blockOfEach), axis);
}

/** The gradient passes straight through the rounding, as in PyTorch's fake quantisation. */
function quantise({ g, tracing }: Call, x: Value, scale: Value, zero: Operand | undefined, type: Element): Value {
  // The zero point is added last, so that a reader which subtracts it again does neither.
  const [low, high] = limitsOf(type).map((limit) => (zero ? g.constant(limit).sub(floatOf(tracing, zero)) : limit));
  const exact = x.div(scale);
  let codes = exact.round().maximum(low).minimum(high);
  if (tracing.trains) codes = codes.detach().add(g.where(codes.eq(exact.round()), exact.sub(exact.detach()), 0));
  return compose(tracing, { codes, offset: zero, isStored: false });
}

function quantizeLinear(call: Call): Value {
  return quantise(call, float(call, 0), floatOf(call.tracing, factorOf(call, 1)!), factorOf(call, 2), call.type);
}

function dequantizeLinear(call: Call): Value {
  return dequantise(call.tracing, call.inputs[0]!, factorOf(call, 2), floatOf(call.tracing, factorOf(call, 1)!));
}

/** The codes, their scale and their zero point, for the range of `x` widened to hold 0. */
function dynamicQuantize(call: Call): Value[] {
  const x = float(call, 0);
  const range = sizeOf(x.shape) > 0 ? x.detach() : call.g.constant(0);
  const [low, high] = [range.min().minimum(0), range.max().maximum(0)];
  const scale = call.g.where(high.eq(low), 1, high.sub(low).div(255));
  const zero = low.neg().div(scale).clamp(0, 255).round();
  return [quantise(call, x, scale, zero, UINT8), scale, zero];
}

/** For the input and the weight of a product, the axis along which their scales and zero points may vary. */
function axesOfFactors(call: Call, kind: Product): [number, number] {
  if (kind === "Conv") return [1, 0];
  return [call.number("transA", 0) ? -1 : -2, call.number("transB", 0) ? -2 : -1];
}

/** Which inputs are an operand's codes, scale and zero point. It has no scale if that is -1. */
type Places = [codes: number, scale: number, zero: number];

function operandOf(call: Call, [at, scaleAt, zeroAt]: Places, axis: number): Value {
  const [x, scale, zero] = [call.inputs[at]!, call.inputs[scaleAt], call.inputs[zeroAt]];
  const fitted = (factor?: Operand) => factor && along(factor, x.shape, axis);
  return dequantise(call.tracing, x, fitted(zero), scale && floatOf(call.tracing, fitted(scale)!));
}

function operandsOf(call: Call, kind: Product, places: [Places, Places]): [Value, Value] {
  const axes = axesOfFactors(call, kind);
  return [operandOf(call, places[0], axes[0]), operandOf(call, places[1], axes[1])];
}

/** An f32 holds whole numbers only up to 2²⁴. So unless the result is cast to one, each half of the input's bits has a sum. */
function integerProduct(call: Call, kind: Product): Value {
  const [x, weight] = operandsOf(call, kind, [
    [0, -1, 2],
    [1, -1, 3],
  ]);
  if (call.number(READ_AS_FLOAT, 0)) return product(call, kind, x, weight);
  const high = x.div(16).floor();
  const [upper, lower] = [high, x.sub(high.mul(16))].map((half) => product(call, kind, half, weight).cast("i32"));
  return upper.mul(16).add(lower);
}

/** An attribute that the importer gives to an integer product whose readers all cast it to a float. */
export const READ_AS_FLOAT = "read as float";

/** A result in the scale and the zero point that are the inputs `at` and the next. */
function requantise(call: Call, y: Value, at: number): Value {
  const [scale, zero] = [at, at + 1].map((place) => call.inputs[place] && along(call.inputs[place], y.shape, -2));
  return scale ? quantise(call, y, floatOf(call.tracing, scale), zero, call.type) : y;
}

/** The inputs are the codes, scale and zero point of each operand. An integer bias has the product of the scales. */
function linearProduct(call: Call, kind: Product, resultAt: number, biasAt = -1): Value {
  const [x, weight] = operandsOf(call, kind, [
    [0, 1, 2],
    [3, 4, 5],
  ]);
  let y = product(call, kind, x, weight);
  if (call.inputs[biasAt]) {
    const bias = float(call, biasAt).mul(float(call, 1).mul(float(call, 4)).mul(call.number("alpha", 1)));
    y = y.add(kind === "Conv" ? alongOutputs(bias, kind, y.shape.length) : bias);
  }
  return requantise(call, y, resultAt);
}

const withBias = (call: Call, y: Value, at: number) => (call.inputs[at] ? y.add(call.value(at)) : y);

function dynamicProduct(call: Call): Value {
  const [codes, scale, zero] = dynamicQuantize(call);
  const x = dequantise(call.tracing, codes, zero, scale);
  return withBias(call, product(call, "MatMul", x, operandOf(call, [1, 2, 3], -1)), 4);
}

function productToFloat(call: Call): Value {
  const operands = operandsOf(call, "MatMul", [
    [0, 2, 4],
    [1, 3, 5],
  ]);
  return withBias(call, product(call, "MatMul", ...operands), 6);
}

/** The operand whose codes, scale and zero point are the inputs from `at` on. */
const operandAt = (call: Call, at: number) => operandOf(call, [at, at + 1, at + 2], 0);

/** An operator on `count` operands that each have a scale and a zero point, as has its result. */
function onCodes(
  count: number,
  compute: (values: Value[], call: Call) => Value,
  attributes?: Operator["attributes"],
): Operator {
  return {
    inputs: [2, 3 * count + 2],
    attributes,
    givesFloats: true,
    refuse: ({ inputs }) =>
      inputs.length > 3 * count && inputs.every((name, at) => name || at % 3 === 2 || at > 3 * count)
        ? undefined
        : "a scale left out",
    build(call) {
      const operands = Array.from({ length: count }, (_, at) => operandAt(call, 3 * at));
      return requantise(call, compute(operands, call), 3 * count);
    },
  };
}

/** Before its attribute `opset` is 13, all the axes from `axis` on count as one. */
function softmax([x]: Value[], call: Call): Value {
  const [axis, [scale]] = [call.axis(-1), call.numbers(3)!];
  const y = call.number("opset") >= 13 ? x.softmax(axis) : x.flatten(axis).softmax(-1).reshape(x.shape);
  // onnxruntime rounds the reciprocal of the result's scale down, which makes 254 of its own quantiser's 1 / 255.
  return y.mul(Math.floor(Math.fround(1 / scale)) * scale);
}

/** The result's scale and zero point come first. */
function concatenate(call: Call): Value {
  const parts = Array.from({ length: (call.inputs.length - 2) / 3 }, (_, at) => operandAt(call, 2 + 3 * at));
  return requantise(call, call.g.concat(parts, call.number("axis")), 0);
}

/** An LSTM with each weight's last two axes swapped. Its inputs are not rounded, which onnxruntime does at every step. */
function quantisedLstm(call: Call): Operand | Operand[] {
  const [weight, recurrence] = [1, 2].map((at) => {
    const [scale, zero] = [6 + 2 * at, 7 + 2 * at].map((place) => {
      expectShape(call.inputs[place] !== undefined, `input ${place} is missing`);
      return float(call, place).reshape([call.inputs[at]!.shape[0], 1, -1]);
    });
    return dequantise(call.tracing, call.inputs[at]!, zero, scale).transpose(1, 2);
  });
  return RECURRENT.LSTM.build(
    new Call(call.tracing, call.step, call.inputs.toSpliced(1, 2, weight, recurrence).slice(0, 8)),
  );
}

function statedType({ attributes }: FileNode): Element | undefined {
  return ELEMENTS[attributes.get("output_dtype")?.value as number];
}

const BLOCKING = { axis: "int", block_size: "int" } as const;

const QUANTIZE: Operator = {
  inputs: [2, 3],
  // saturate applies only to 8-bit floats, which are refused as types.
  attributes: { ...BLOCKING, output_dtype: [0, 2, 3, 4, 5, 21, 22], saturate: "int", precision: [0, 1] },
  givesFloats: true,
  types: (inputs, node) => [inputs[2] ?? statedType(node) ?? UINT8],
  build: quantizeLinear,
};

const DEQUANTIZE: Operator = {
  inputs: [2, 3],
  attributes: { ...BLOCKING, output_dtype: [0, 1, 10, 16] },
  types: (inputs, node) => [statedType(node) ?? inputs[1]],
  build: dequantizeLinear,
};

const { attributes: convAttributes, refuse: convRefusal } = WINDOWS.Conv;
const INTEGER = { inputs: [2, 4] as [number, number], givesFloats: true, types: () => [INT32] };
const LINEAR = { givesFloats: true, types: (inputs: Element[]) => [inputs[7]] };

export const QUANTISED: Record<string, Operator> = {
  QuantizeLinear: QUANTIZE,
  DequantizeLinear: DEQUANTIZE,
  DynamicQuantizeLinear: { outputs: 3, givesFloats: true, types: () => [UINT8, FLOAT, UINT8], build: dynamicQuantize },
  MatMulInteger: { ...INTEGER, build: (call) => integerProduct(call, "MatMul") },
  ConvInteger: {
    ...INTEGER,
    attributes: convAttributes,
    refuse: convRefusal,
    build: (call) => integerProduct(call, "Conv"),
  },
  QLinearMatMul: { ...LINEAR, inputs: [8, 8], build: (call) => linearProduct(call, "MatMul", 6) },
  QLinearConv: {
    ...LINEAR,
    inputs: [8, 9],
    attributes: convAttributes,
    build: (call) => linearProduct(call, "Conv", 6, 8),
  },

  "com.microsoft.QuantizeLinear": QUANTIZE,
  "com.microsoft.DequantizeLinear": DEQUANTIZE,
  "com.microsoft.DynamicQuantizeMatMul": { inputs: [3, 5], build: dynamicProduct },
  "com.microsoft.MatMulIntegerToFloat": { inputs: [4, 7], types: (inputs) => [inputs[2]], build: productToFloat },
  "com.microsoft.DynamicQuantizeLSTM": { ...RECURRENT.LSTM, inputs: [3, 12], build: quantisedLstm },
  "com.microsoft.QGemm": {
    inputs: [6, 9],
    attributes: { alpha: "float", transA: "int", transB: "int" },
    givesFloats: true,
    types: (inputs) => [inputs[8] ?? (inputs[7] ? UINT8 : FLOAT)],
    build: (call) => linearProduct(call, "Gemm", 7, 6),
  },
  "com.microsoft.QLinearAdd": onCodes(2, ([a, b]) => a.add(b)),
  "com.microsoft.QLinearMul": onCodes(2, ([a, b]) => a.mul(b)),
  "com.microsoft.QLinearSigmoid": onCodes(1, ([x]) => x.sigmoid()),
  "com.microsoft.QLinearLeakyRelu": onCodes(1, ([x], call) => x.leakyRelu(call.number("alpha", 0.01)), {
    alpha: "float",
  }),
  "com.microsoft.QLinearGlobalAveragePool": onCodes(1, ([x]) => x.mean(x.shape.map((_, axis) => axis).slice(2), true), {
    channels_last: [0],
  }),
  "com.microsoft.QLinearAveragePool": {
    ...onCodes(1, ([x], { tracing, step }) => WINDOWS.AveragePool.build(new Call(tracing, step, [x])) as Value),
    attributes: { ...WINDOWS.AveragePool.attributes, channels_last: [0] },
    required: ["kernel_shape"],
  },
  "com.microsoft.QLinearSoftmax": {
    ...onCodes(1, softmax, { axis: "int", opset: "int" }),
    required: ["opset"],
    known: [3],
  },
  "com.microsoft.QLinearConcat": {
    inputs: [5, Infinity],
    attributes: { axis: "int" },
    required: ["axis"],
    givesFloats: true,
    types: (inputs) => [inputs[1]],
    refuse: ({ inputs }) => (inputs.length % 3 === 2 ? undefined : "a scale or a zero point left out"),
    build: concatenate,
  },
  "com.microsoft.QLinearWhere": {
    inputs: [9, 9],
    givesFloats: true,
    types: (inputs) => [inputs[1]],
    build: (call) => requantise(call, call.g.where(call.value(0), operandAt(call, 1), operandAt(call, 4)), 7),
  },

  // By the time that these two are traced, blocks.ts has put one matrix in place of their codes, scales and zero points.
  "com.microsoft.MatMulNBits": {
    inputs: [3, 6],
    // accuracy_level says how far the inputs may be rounded. docs/onnx.md says how far they are.
    attributes: { K: "int", N: "int", bits: [2, 4, 8], block_size: "int", accuracy_level: "int" },
    required: ["K", "N", "block_size"],
    refuse: ({ inputs }) => (inputs[4] ? "the input g_idx" : undefined),
    build: (call) => withBias(call, call.value(0).matmul(call.value(1).transpose(0, 1)), 5),
  },
  "com.microsoft.GatherBlockQuantized": {
    inputs: [3, 4],
    attributes: { gather_axis: "int", quantize_axis: "int", block_size: "int", bits: [2, 4, 8] },
    build: (call) => call.value(0).take(call.value(1), call.number("gather_axis", 0)),
  },
};
