// Activation functions: as operators, and as the attributes of recurrent and fused operators name them.
import type { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import type { Call, Operator } from "../call.js";
import { map } from "./elementwise.js";

export interface Activation {
  /** Its parameters in order, each with its default. */
  defaults: Record<string, number>;
  apply(x: Value, parameters: number[], g: Graph): Value;
}

const hardSigmoid = (x: Value, alpha: number, beta: number) => x.mul(alpha).add(beta).clamp(0, 1);
const plain = (apply: (x: Value) => Value): Activation => ({ defaults: {}, apply });

/** Each is also an operator, whose attributes are its parameters. */
export const FUNCTIONS: Record<string, Activation> = {
  Relu: plain((x) => x.relu()),
  Sigmoid: plain((x) => x.sigmoid()),
  Tanh: plain((x) => x.tanh()),
  Softplus: plain((x) => x.softplus()),
  Softsign: plain((x) => x.div(x.abs().add(1))),
  Mish: plain((x) => x.mul(x.softplus().tanh())),
  HardSwish: plain((x) => x.mul(hardSigmoid(x, 1 / 6, 0.5))),
  HardSigmoid: { defaults: { alpha: 0.2, beta: 0.5 }, apply: (x, [alpha, beta]) => hardSigmoid(x, alpha, beta) },
  LeakyRelu: { defaults: { alpha: 0.01 }, apply: (x, [alpha]) => x.leakyRelu(alpha) },
  ThresholdedRelu: { defaults: { alpha: 1 }, apply: (x, [alpha], g) => g.where(x.gt(alpha), x, 0) },
  Swish: { defaults: { alpha: 1 }, apply: (x, [alpha]) => x.mul(x.mul(alpha).sigmoid()) },
  Elu: { defaults: { alpha: 1 }, apply: (x, [alpha]) => x.elu(alpha) },
  Selu: {
    defaults: { alpha: 1.6732632423543772, gamma: 1.0507009873554805 },
    apply: (x, [alpha, gamma]) => x.elu(alpha).mul(gamma),
  },
  Celu: {
    defaults: { alpha: 1 },
    apply(x, [alpha], g) {
      const isPositive = x.gt(0);
      return g.where(isPositive, x, g.where(isPositive, 0, x).div(alpha).expm1().mul(alpha));
    },
  },
};

function operatorOf({ defaults, apply }: Activation): Operator {
  const parameters = (call: Call) => Object.entries(defaults).map(([name, usual]) => call.number(name, usual));
  return {
    attributes: Object.fromEntries(Object.keys(defaults).map((name) => [name, "float"])),
    build: (call) => apply(call.value(0), parameters(call), call.g),
  };
}

export const ACTIVATIONS: Record<string, Operator> = {
  ...Object.fromEntries(Object.entries(FUNCTIONS).map(([name, activation]) => [name, operatorOf(activation)])),
  // Shape arithmetic uses this one to keep a size from going below zero.
  Relu: map(
    1,
    ([x]) => x.relu(),
    (x) => Math.max(x, 0),
  ),
  PRelu: map(2, ([x, slope], { g }) => g.where(x.gt(0), x, x.mul(slope)), undefined, { since: 7 }),
  Gelu: {
    attributes: { approximate: ["none", "tanh"] },
    build: (call) => call.value(0).gelu(call.text("approximate", "none") as "none"),
  },
};
