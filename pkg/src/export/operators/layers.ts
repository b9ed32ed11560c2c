// The layers that are operators of ONNX too.
import { sameShape } from "../../tensor.js";
import { range } from "../axes.js";
import type { Builder, Wire } from "../builder.js";
import type { Kept } from "../recorder.js";
import { type Owner, weightOf } from "../weights.js";
import { filled } from "./elementwise.js";
import { GRU, LSTM, recurrent } from "./recurrent.js";
import type { Context, Operand, Translations } from "./table.js";

const weightsOf = (b: Builder, owner: Owner, layer: string, parts: string[]): Wire[] =>
  parts.map((part) => b.weight(weightOf(owner, `${layer}.${part}`)));

/** Where ONNX's recurrent operators take their lengths, which are the only int32 that it asks for. */
const LENGTHS_INPUT = 4;

/** A node of an imported graph. */
export const kept =
  ({ op, attributes }: Kept) =>
  (b: Builder, inputs: (Wire | undefined)[], _: object, { results }: Context): Wire[] => {
    const isRecurrent = ["LSTM", "GRU", "RNN"].includes(op);
    const typed = inputs.map((input, at) =>
      input && isRecurrent && at === LENGTHS_INPUT ? b.cast(input, "int32") : input,
    );
    return b.several(
      op,
      typed,
      attributes,
      results.map(({ type }) => type),
    );
  };

export const LAYERS: Translations = {
  weight: (b, _, { name }, { owner }) => b.weight(weightOf(owner, name)),

  nn_linear(b, [x], attributes, { owner }) {
    const [weight, bias] = weightsOf(b, owner, attributes.name, attributes.bias ? ["weight", "bias"] : ["weight"]);
    if (x.shape.length === 2) return b.add("Gemm", [b.float(x), weight, bias], { transB: 1 });
    const product = b.add("MatMul", [b.float(x), b.add("Transpose", [weight], { perm: [1, 0] })]);
    return bias ? b.add("Add", [product, bias]) : product;
  },

  layerNorm(b, [x, weight, bias], { eps }) {
    const width = x.shape.slice(-1);
    const attributes = { axis: -1, epsilon: { float: eps } };
    const isUsual = (operand?: Operand) => !operand || sameShape(operand.shape, width);
    if (weight && isUsual(weight) && isUsual(bias)) {
      return b.add("LayerNormalization", [b.float(x), b.float(weight), bias && b.float(bias)], attributes);
    }
    const normed = b.add("LayerNormalization", [b.float(x), filled(b, width, 1, "float")], attributes);
    const scaled = weight ? b.add("Mul", [normed, b.float(weight)]) : normed;
    return bias ? b.add("Add", [scaled, b.float(bias)]) : scaled;
  },

  nn_batchNorm(b, [x], { name, eps }, { owner }) {
    const weights = weightsOf(b, owner, name, ["weight", "bias", "running_mean", "running_var"]);
    return b.add("BatchNormalization", [b.float(x), ...weights], { epsilon: { float: eps } });
  },

  // As PyTorch writes it, since GroupNormalization changed its meaning after this opset.
  nn_groupNorm(b, [x], { name, groups, eps }, { owner }) {
    const grouped = b.add("Reshape", [b.float(x), b.integers([0, groups, -1])]);
    const [ones, zeros] = [1, 0].map((value) => filled(b, [groups], value, "float"));
    const normed = b.add("InstanceNormalization", [grouped, ones, zeros], { epsilon: { float: eps } });
    const [gain, bias] = weightsOf(b, owner, name, ["weight", "bias"]).map((weight) =>
      b.add("Reshape", [weight, b.integers([-1, ...range(x.shape.length - 2).fill(1)])]),
    );
    return b.add("Add", [b.add("Mul", [b.add("Reshape", [normed, b.add("Shape", [x], {}, "int64")]), gain]), bias]);
  },

  nn_lstm: (b, inputs, attributes, { owner }) => recurrent(b, LSTM, inputs, attributes, owner),
  nn_gru: (b, inputs, attributes, { owner }) => recurrent(b, GRU, inputs, attributes, owner),
};
