// Layers that onnxruntime's optimiser writes as one node, in the domain com.microsoft. Each is taken apart again, and
// the compiler does its own fusing.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { type Call, type Operator, expectShape, missing } from "../call.js";
import { ELEMENTS, FLOAT } from "../elements.js";
import { range } from "../known.js";
import { type Activation, FUNCTIONS } from "./activations.js";
import { LAYERS, gemm } from "./layers.js";
import { WINDOWS } from "./windows.js";

const plus = (x: Value, other: Value | undefined) => (other ? x.add(other) : x);

const ACTIVATIONS: Record<string, Activation> = {
  ...FUNCTIONS,
  Clip: { defaults: { min: -Infinity, max: Infinity }, apply: (x, [min, max]) => x.clamp(min, max) },
};

/** Applies the attribute `activation`. `given` finds a parameter, by its name or its position. */
function activated(call: Call, x: Value, given: (name: string, at: number) => number | undefined): Value {
  const activation = ACTIVATIONS[call.text("activation", "")] as Activation | undefined;
  if (!activation) return x;
  const parameters = Object.entries(activation.defaults).map(([name, usual], at) => given(name, at) ?? usual);
  return activation.apply(x, parameters, call.g);
}

function fusedConv(call: Call): Value {
  const sum = plus(WINDOWS.Conv.build(call) as Value, call.optional(3));
  return activated(call, sum, (_, at) => call.list("activation_params")?.[at]);
}

function fusedMatMul(call: Call): Value {
  const [a, b] = ["A", "B"].map((name, at) => {
    const [x, rank] = [call.value(at), call.value(at).shape.length];
    if (rank < 2) return x;
    // The first axis moves to just before the last.
    const batched = call.number(`transBatch${name}`, 0) ? x.permute([...range(rank - 2, 1), 0, rank - 1]) : x;
    return call.number(`trans${name}`, 0) ? batched.transpose(-1, -2) : batched;
  });
  return a.matmul(b).mul(call.number("alpha", 1));
}

const epsilon = (call: Call) => call.number("epsilon", 1e-12);

/** The result, the mean, the inverse of the deviation, and the sum that was normalised. */
function skipNorm(call: Call, isCentred: boolean): Value[] {
  const [weight, eps] = [call.value(2), epsilon(call)];
  const sum = plus(call.value(0).add(call.value(1)), call.optional(isCentred ? 4 : 3));
  const y = isCentred ? sum.layerNorm({ weight, bias: call.optional(3), eps }) : sum.rmsNorm({ weight, eps });
  const mean = isCentred ? sum.mean(-1, true) : call.g.full(sum.shape.with(-1, 1), 0);
  return [y, mean, sum.sub(mean).square().mean(-1, true).add(eps).rsqrt(), sum];
}

/** The result, the length of each sequence, and the sum that was normalised. */
function embedNorm(call: Call): Value[] {
  const [{ g, shape }, segments, mask] = [call, call.optional(1), call.optional(7)];
  expectShape(shape.length === 2, `input_ids ${show(shape)} must be [batch, length]`);
  const [words, positions, weight, bias] = ["word_embedding", "position_embedding", "gamma", "beta"].map(
    (name, at) => call.optional([2, 3, 5, 6][at]) ?? missing(name),
  );
  if (!call.inputs[8] && shape[1] > positions.shape[0]) {
    throw new RlxError("shape", `${shape[1]} tokens are more than the ${positions.shape[0]} positions`);
  }
  const placed = words.take(call.value(0)).add(positions.take(call.optional(8) ?? g.arange(shape[1])));
  const sum = plus(placed, segments && (call.optional(4) ?? missing("segment_embedding")).take(segments));
  const lengths = mask ? mask.eq(1).sum(1) : g.full([shape[0]], 0, "i32");
  return [sum.layerNorm({ weight, bias, eps: epsilon(call) }), lengths, sum];
}

const skipNormOf = (inputs: number, isCentred: boolean): Operator => ({
  inputs: [3, inputs],
  outputs: 4,
  attributes: { epsilon: "float" },
  types: ([x]) => [x, FLOAT, FLOAT, x],
  build: (call) => skipNorm(call, isCentred),
});

const INT32 = ELEMENTS[6]!;

export const FUSED: Record<string, Operator> = {
  "com.microsoft.Gelu": { build: (call) => call.value(0).gelu() },
  "com.microsoft.BiasGelu": { inputs: [2, 2], build: (call) => call.value(0).add(call.value(1)).gelu() },
  "com.microsoft.FastGelu": { inputs: [1, 2], build: (call) => plus(call.value(0), call.optional(1)).gelu("tanh") },
  "com.microsoft.QuickGelu": {
    attributes: { alpha: "float" },
    build: (call) => FUNCTIONS.Swish.apply(call.value(0), [call.number("alpha", 1.702)], call.g),
  },
  "com.microsoft.FusedConv": {
    ...WINDOWS.Conv,
    inputs: [2, 4],
    attributes: { ...WINDOWS.Conv.attributes, activation: Object.keys(ACTIVATIONS), activation_params: "floats" },
    build: fusedConv,
  },
  "com.microsoft.FusedGemm": {
    inputs: [2, 3],
    attributes: {
      ...LAYERS.Gemm.attributes,
      activation: Object.keys(FUNCTIONS),
      activation_alpha: "float",
      activation_beta: "float",
      activation_gamma: "float",
    },
    build: (call) => activated(call, gemm(call), (name) => call.list(`activation_${name}`)?.[0]),
  },
  "com.microsoft.FusedMatMul": {
    inputs: [2, 2],
    attributes: { alpha: "float", transA: "int", transB: "int", transBatchA: "int", transBatchB: "int" },
    build: fusedMatMul,
  },
  "com.microsoft.SkipLayerNormalization": skipNormOf(5, true),
  "com.microsoft.SkipSimplifiedLayerNormalization": skipNormOf(4, false),
  "com.microsoft.EmbedLayerNormalization": {
    inputs: [1, 9],
    outputs: 3,
    // With a mask_index_type of 0, nothing is to read the lengths.
    attributes: { epsilon: "float", mask_index_type: [0, 1] },
    types: ([, , table = FLOAT]) => [table, INT32, table],
    build: embedNorm,
  },
};
