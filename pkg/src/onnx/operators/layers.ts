// Matrix products, softmax and normalisation.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../tensor.js";
import { type Call, type Operator, expectShape } from "../call.js";
import { FLOAT } from "../elements.js";
import { range } from "../known.js";

export function gemm(call: Call): Value {
  expectShape(call.inputs[1]!.shape.length === 2, `B ${show(call.inputs[1]!.shape)} must be a matrix`);
  // From opset 29, A may be a vector or a batch of matrices.
  const [a, b] = ["transA", "transB"].map((name, at) => {
    const matrix = call.value(at);
    return call.number(name, 0) && matrix.shape.length > 1 ? matrix.transpose(-1, -2) : matrix;
  });
  const [product, beta] = [a.matmul(b).mul(call.number("alpha", 1)), call.number("beta", 1)];
  return call.inputs[2] && beta !== 0 ? product.add(call.value(2).mul(beta).expand(product.shape)) : product;
}

const alongAxis = (apply: (x: Value, axis: number) => Value): Operator => ({
  attributes: { axis: "int" },
  build(call) {
    const x = call.value(0);
    // Before opset 13, all the axes from `axis` on count as one.
    return call.tracing.opset >= 13 ? apply(x, call.axis(-1)) : apply(x.flatten(call.axis(1)), -1).reshape(x.shape);
  },
});

function hardmax(x: Value, axis: number): Value {
  const lines = x.transpose(axis, -1);
  return lines.argmax(-1).oneHot(lines.shape.at(-1)!).transpose(axis, -1);
}

/** To a mean of 0 and a variance of 1 over `axes`. */
export function standardise(x: Value, axes: number[], eps: number): Value {
  if (axes.length === 1 && axes[0] === x.shape.length - 1) return x.layerNorm({ eps });
  if (axes.length === 0) return standardise(x.unsqueeze(-1), [x.shape.length], eps).reshape(x.shape);
  const centred = x.sub(x.mean(axes, true));
  return centred.mul(centred.square().mean(axes, true).add(eps).rsqrt());
}

const epsilon = (call: Call) => call.number("epsilon", 1e-5);

function layerNorm(call: Call): Value[] {
  const [x, axis, eps] = [call.value(0), call.axis(-1), epsilon(call)];
  const [scale, bias] = [call.value(1), call.optional(2)];
  const scaled = x.flatten(axis).layerNorm({ eps }).reshape(x.shape).mul(scale.expand(x.shape));
  const y = bias ? scaled.add(bias.expand(x.shape)) : scaled;
  if (call.step.outputs.length === 1) return [y];
  const axes = range(x.shape.length - axis, axis);
  const mean = x.mean(axes, true);
  return [y, mean, x.sub(mean).square().mean(axes, true).add(eps).rsqrt()];
}

function rmsNorm(call: Call): Value[] {
  const [x, axis, eps] = [call.value(0), call.axis(-1), epsilon(call)];
  const y = x.flatten(axis).rmsNorm({ eps }).reshape(x.shape).mul(call.value(1).expand(x.shape));
  if (call.step.outputs.length === 1) return [y];
  const axes = range(x.shape.length - axis, axis);
  return [y, x.square().mean(axes, true).add(eps).rsqrt()];
}

function lpNorm(call: Call): Value {
  const [x, axis] = [call.value(0), call.axis(-1)];
  const norm = call.number("p", 2) === 1 ? x.abs().sum(axis, true) : x.norm(axis, true);
  return x.div(call.g.where(norm.eq(0), 1, norm));
}

function localResponseNorm(call: Call): Value {
  const [x, size] = [call.value(0), call.number("size")];
  expectShape(x.shape.length >= 2, `${show(x.shape)} must be [batch, channels, ...]`);
  expectShape(size > 0, `size must be at least 1, not ${size}`);
  const channels = x.shape[1];
  const [before, after] = [Math.floor, Math.ceil].map((round) => Math.min(round((size - 1) / 2), channels));
  const squares = x.square().pad(x.shape.map((_, axis) => (axis === 1 ? [before, after] : [0, 0])));
  const neighbours = range(before + 1 + after).map((start) => squares.slice(1, start, start + channels));
  const energy = neighbours.reduce((a, b) => a.add(b)).mul(call.number("alpha", 1e-4) / size);
  return x.mul(energy.add(call.number("bias", 1)).pow(-call.number("beta", 0.75)));
}

/** The inputs after the first, each with `count` values, shaped to broadcast along axis 1 of `rank` axes. */
function perChannel(call: Call, count: number, rank = call.shape.length): Value[] {
  return range(call.inputs.length - 1, 1).map((at) => {
    const { shape } = call.value(at);
    expectShape(shape.length === 1 && shape[0] === count, `input ${at} is ${show(shape)}, but must be [${count}]`);
    return call.value(at).reshape([count, ...range(Math.max(rank - 2, 0)).fill(1)]);
  });
}

function batchNorm(call: Call): Value {
  const [gain, bias, mean, variance] = perChannel(call, call.shape[1] ?? 1);
  // One scale and one shift, which the compiler computes once and fuses into the layer before.
  const scale = gain.div(variance.add(epsilon(call)).sqrt());
  return call
    .value(0)
    .mul(scale)
    .add(bias.sub(mean.mul(scale)));
}

function instanceNorm(call: Call): Value {
  expectShape(call.shape.length >= 2, `${show(call.shape)} must be [batch, channels, ...]`);
  const [scale, bias] = perChannel(call, call.shape[1]);
  return standardise(call.value(0), range(call.shape.length - 2, 2), epsilon(call))
    .mul(scale)
    .add(bias);
}

function groupNorm(call: Call): Value {
  const [{ shape }, groups] = [call, call.number("num_groups")];
  expectShape(
    groups > 0 && shape[1] % groups === 0,
    `the channels of ${show(shape)} do not split into ${groups} groups`,
  );
  const grouped = call.value(0).reshape([shape[0], groups, sizeOf(shape.slice(1)) / groups]);
  const y = grouped.layerNorm({ eps: epsilon(call) });
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const byGroup = call.tracing.opset < 21 && call.inputs[1]!.shape[0] === groups;
  const [scale, bias] = byGroup ? perChannel(call, groups, 3) : perChannel(call, shape[1]);
  return (byGroup ? y : y.reshape(shape)).mul(scale).add(bias).reshape(shape);
}

/** The type in which statistics are computed: f32 only. */
const stash_type = [1];

const RMS_NORM: Operator = {
  inputs: [2, 2],
  attributes: { axis: "int", epsilon: "float", stash_type },
  types: ([, scale]) => [scale, FLOAT],
  build: rmsNorm,
};

export const LAYERS: Record<string, Operator> = {
  MatMul: { inputs: [2, 2], build: (call) => call.value(0).matmul(call.value(1)) },
  Gemm: { inputs: [2, 3], attributes: { alpha: "float", beta: "float", transA: "int", transB: "int" }, build: gemm },
  Einsum: {
    inputs: [1, Infinity],
    attributes: { equation: "string" },
    required: ["equation"],
    build: (call) =>
      call.g.einsum(
        call.text("equation", ""),
        call.inputs.map((_, at) => call.value(at)),
      ),
  },
  Softmax: alongAxis((x, axis) => x.softmax(axis)),
  LogSoftmax: alongAxis((x, axis) => x.logSoftmax(axis)),
  Hardmax: alongAxis(hardmax),
  RMSNormalization: RMS_NORM,
  // onnxruntime's name for it, which it puts in the default domain.
  SimplifiedLayerNormalization: { ...RMS_NORM, outputs: 2 },
  LpNormalization: { attributes: { axis: "int", p: [1, 2] }, build: lpNorm },
  LRN: {
    attributes: { alpha: "float", beta: "float", bias: "float", size: "int" },
    required: ["size"],
    build: localResponseNorm,
  },
  LayerNormalization: {
    inputs: [2, 3],
    outputs: 3,
    attributes: { axis: "int", epsilon: "float", stash_type },
    types: ([x]) => [x, FLOAT, FLOAT],
    build: layerNorm,
  },
  // The momentum has an effect only in training mode, which more outputs than one also select.
  BatchNormalization: {
    since: 7,
    inputs: [5, 5],
    attributes: { epsilon: "float", momentum: "float", spatial: [1], training_mode: [0] },
    outputs: 5,
    refuse: ({ outputs }) => (outputs.slice(1).some(Boolean) ? "the outputs of training mode" : undefined),
    build: batchNorm,
  },
  InstanceNormalization: { inputs: [3, 3], attributes: { epsilon: "float" }, build: instanceNorm },
  GroupNormalization: {
    inputs: [3, 3],
    attributes: { epsilon: "float", num_groups: "int", stash_type },
    required: ["num_groups"],
    build: groupNorm,
  },
};
