// Random tensors. They are drawn afresh on each run, from the model's own stream.
import type { Value } from "../../graph/value.js";
import { checkShape } from "../../tensor.js";
import type { Call, Operator } from "../call.js";
import { FLOAT } from "../elements.js";
import { refuseDtype, typeFromDtype } from "./shapes.js";

const STEPS = 2 ** 24;

/** From 0 up to 1. A node's `seed` turns the stream round that interval, so each seed gives other numbers. */
function unit(call: Call, shape: number[]): Value {
  const drawn = call.g.uniform(shape);
  const [bits] = new Uint32Array(Float32Array.of(call.number("seed", 0)).buffer);
  const turn = (Math.imul(bits ^ (bits >>> 16), 0x9e3779b1) >>> 8) / STEPS;
  return turn === 0 ? drawn : call.g.where(drawn.lt(turn), drawn.add(1 - turn), drawn.sub(turn));
}

function uniform(call: Call, shape: number[]): Value {
  const [low, high] = [call.number("low", 0), call.number("high", 1)];
  const spread = unit(call, shape).mul(high - low);
  return spread.add(low);
}

/** By the Box-Muller transform. */
function normal(call: Call, shape: number[]): Value {
  const radius = unit(call, shape).neg().log1p().mul(-2).sqrt();
  const angle = unit(call, shape).mul(2 * Math.PI);
  return radius.mul(angle.cos()).mul(call.number("scale", 1)).add(call.number("mean", 0));
}

type Draw = typeof uniform;

const ofShape = (draw: Draw, attributes: Operator["attributes"]): Operator => ({
  inputs: [0, 0],
  attributes: { ...attributes, dtype: "int", seed: "float", shape: "ints" },
  required: ["shape"],
  types: (_, node) => [typeFromDtype(node) ?? FLOAT],
  refuse: refuseDtype,
  build: (call) => draw(call, checkShape(call.list("shape")!, "shape")),
});

const likeInput = (draw: Draw, attributes: Operator["attributes"]): Operator => ({
  attributes: { ...attributes, dtype: "int", seed: "float" },
  unread: 0,
  types: ([input], node) => [typeFromDtype(node) ?? input],
  refuse: refuseDtype,
  build: (call) => draw(call, call.shape),
});

export const RANDOM: Record<string, Operator> = {
  RandomNormal: ofShape(normal, { mean: "float", scale: "float" }),
  RandomNormalLike: likeInput(normal, { mean: "float", scale: "float" }),
  RandomUniform: ofShape(uniform, { low: "float", high: "float" }),
  RandomUniformLike: likeInput(uniform, { low: "float", high: "float" }),
};
