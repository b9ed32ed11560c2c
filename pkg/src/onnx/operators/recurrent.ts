// RNN, GRU and LSTM. The steps are unrolled, so each is one product and a few maps, and the gradient needs no rule of
// its own. All that does not depend on the step before is done for the whole sequence at once.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../tensor.js";
import { type Call, type Operator, expectShape } from "../call.js";
import { range } from "../known.js";
import type { FileNode } from "../proto.js";
import { type Activation, FUNCTIONS } from "./activations.js";

/** The positions of the inputs. GRU and RNN have the first six. */
const INPUT = { X: 0, W: 1, R: 2, B: 3, sequence_lens: 4, initial_h: 5, initial_c: 6, P: 7 };

/** The hidden state, and after it an LSTM's cell state. Each is [batch, width]. */
type State = Value[];
type Activate = (x: Value) => Value;

/** What one direction computes with. */
interface Direction {
  width: number;
  /** [width, gates × width] */
  recurrence: Value;
  /** The biases that go with W and with R. */
  biases?: { input: Value; hidden: Value };
  peepholes?: Value[];
  activations: Activate[];
  /** Applies the attribute `clip`. */
  clip: Activate;
}

interface Stepper {
  /** Added to the input's product, for all the steps at once. */
  bias: Value | undefined;
  /** The next state, from the input's part of the gates. */
  next(fromInput: Value, state: State): State;
}

interface Cell {
  gates: number;
  states: (keyof typeof INPUT)[];
  /** The default for each of the activations that a direction has. */
  activations: string[];
  stepper(direction: Direction, call: Call): Stepper;
}

const bothBiases = ({ biases }: Direction) => biases?.input.add(biases.hidden);

const RNN: Cell = {
  gates: 1,
  states: ["initial_h"],
  activations: ["Tanh"],
  stepper(direction) {
    const { recurrence, activations, clip } = direction;
    return {
      bias: bothBiases(direction),
      next: (fromInput, [hidden]) => [activations[0](clip(hidden.matmul(recurrence).add(fromInput)))],
    };
  },
};

const GRU: Cell = {
  gates: 3,
  states: ["initial_h"],
  activations: ["Sigmoid", "Tanh"],
  stepper(direction, call) {
    const { width, recurrence, biases, clip } = direction;
    const [gate, squash] = direction.activations;
    const resetsProduct = call.number("linear_before_reset", 0) !== 0;
    const [ofGates, ofCandidate] = recurrence.split([2 * width, width], 1);
    const next = (fromInput: Value, [hidden]: State) => {
      const product = hidden.matmul(resetsProduct ? recurrence : ofGates);
      const fromHidden = (resetsProduct && biases ? product.add(biases.hidden) : product).split(width, 1);
      const inputs = fromInput.split(width, 1);
      const [update, reset] = [0, 1].map((at) => gate(clip(inputs[at].add(fromHidden[at]))));
      const remembered = resetsProduct ? reset.mul(fromHidden[2]) : reset.mul(hidden).matmul(ofCandidate);
      const candidate = squash(clip(inputs[2].add(remembered)));
      return [candidate.add(update.mul(hidden.sub(candidate)))];
    };
    return { bias: resetsProduct ? biases?.input : bothBiases(direction), next };
  },
};

const LSTM: Cell = {
  gates: 4,
  states: ["initial_h", "initial_c"],
  activations: ["Sigmoid", "Tanh", "Tanh"],
  stepper(direction, call) {
    const { width, recurrence, peepholes, clip } = direction;
    const [gate, squashCandidate, squashCell] = direction.activations;
    const isCoupled = call.number("input_forget", 0) === 1;
    const next = (fromInput: Value, [hidden, cell]: State) => {
      // ONNX's order is input, output, forget, candidate.
      const parts = hidden.matmul(recurrence).add(fromInput).split(width, 1);
      const open = (at: number, seen: Value) =>
        gate(clip(peepholes ? parts[at].add(peepholes[at].mul(seen)) : parts[at]));
      const input = open(0, cell);
      const forget = isCoupled ? input.neg().add(1) : open(2, cell);
      const nextCell = forget.mul(cell).add(input.mul(squashCandidate(clip(parts[3]))));
      return [open(1, nextCell).mul(squashCell(nextCell)), nextCell];
    };
    return { bias: bothBiases(direction), next };
  },
};

/** By name in lower case, since writers differ in that. */
const ACTIVATIONS = new Map<string, Activation>([
  ...Object.entries(FUNCTIONS).map(([name, activation]) => [name.toLowerCase(), activation] as const),
  ["affine", { defaults: { alpha: 1, beta: 0 }, apply: (x, [alpha, beta]) => x.mul(alpha).add(beta) }],
  ["scaledtanh", { defaults: { alpha: 1, beta: 1 }, apply: (x, [alpha, beta]) => x.mul(beta).tanh().mul(alpha) }],
]);

function refuseActivations({ attributes }: FileNode): string | undefined {
  const given = attributes.get("activations");
  const odd = given?.kind === "strings" && given.value.find((name) => !ACTIVATIONS.has(name.toLowerCase()));
  return odd ? `the activation ${show(odd)}` : undefined;
}

/** Those of all the directions, in order. Each that has an alpha or a beta takes the next one of the node's. */
function activationsOf(call: Call, cell: Cell, directions: number): Activate[] {
  const names = call.texts("activations") ?? range(directions).flatMap(() => cell.activations);
  const count = directions * cell.activations.length;
  if (names.length < count) throw new RlxError("format", `activations ${show(names)} must have ${count} names`);
  const unused: Record<string, number[] | undefined> = {
    alpha: call.list("activation_alpha")?.slice(),
    beta: call.list("activation_beta")?.slice(),
  };
  return names.map((name) => {
    const { defaults, apply } = ACTIVATIONS.get(name.toLowerCase())!;
    const parameters = Object.entries(defaults).map(([parameter, usual]) => unused[parameter]?.shift() ?? usual);
    return (x) => apply(x, parameters, call.g);
  });
}

function operand(call: Call, name: keyof typeof INPUT, shape: number[]): Value | undefined {
  const value = call.optional(INPUT[name]);
  expectShape(!value || sameShape(value.shape, shape), `${name} is ${show(value?.shape)}, but must be ${show(shape)}`);
  return value;
}

/** One direction's share of a tensor that has the directions on its first axis. */
const share = (all: Value, at: number) => all.slice(0, at, at + 1).squeeze(0);

function recurrent(call: Call, cell: Cell): Value[] {
  const { g } = call;
  expectShape(call.shape.length === 3, `X ${show(call.shape)} must have three axes`);
  const isBatchFirst = call.number("layout", 0) === 1;
  const swapped = (x: Value) => (isBatchFirst ? x.transpose(0, 1) : x);
  const sequence = swapped(call.value(INPUT.X));
  const [length, batch, features] = sequence.shape;
  const heading = call.text("direction", "forward");
  const directions = heading === "bidirectional" ? 2 : 1;
  const width = call.number("hidden_size", call.inputs[INPUT.R]!.shape.at(-1));
  const gates = cell.gates * width;

  const weights = operand(call, "W", [directions, gates, features])!;
  const recurrences = operand(call, "R", [directions, gates, width])!;
  const biases = operand(call, "B", [directions, 2 * gates]);
  const peepholes = operand(call, "P", [directions, 3 * width]);
  const stateShape = isBatchFirst ? [batch, directions, width] : [directions, batch, width];
  const initial = cell.states.map((name) => swapped(operand(call, name, stateShape) ?? g.full(stateShape, 0)));
  const activations = activationsOf(call, cell, directions);
  const bound = call.number("clip", Infinity);

  // Taking from a range checks the lengths.
  const given = operand(call, "sequence_lens", [batch]);
  const lengths = given && g.arange(length + 1).take(given.unsqueeze(1));
  const active = lengths && g.arange(length).reshape([length, 1, 1]).lt(lengths);
  // The padding may hold anything, NaN included, which must reach no gradient.
  const withoutPadding = (x: Value) => (active ? g.where(active, x, 0) : x);
  const rows = withoutPadding(sequence).reshape([length * batch, features]);

  const unroll = (at: number) => {
    const [input, hidden] = biases ? share(biases, at).split(gates) : [];
    const direction: Direction = {
      width,
      recurrence: share(recurrences, at).transpose(0, 1),
      biases: biases && { input, hidden },
      peepholes: peepholes && share(peepholes, at).split(width),
      activations: activations.slice(at * cell.activations.length),
      clip: (x) => (bound === Infinity ? x : x.clamp(-bound, bound)),
    };
    const { bias, next } = cell.stepper(direction, call);
    const product = rows.matmul(share(weights, at).transpose(0, 1));
    const fromInputs = bias ? product.add(bias) : product;

    let state = initial.map((all) => share(all, at));
    const outputs: Value[] = [];
    for (const step of heading === "reverse" || at === 1 ? range(length).reverse() : range(length)) {
      const stepped = next(fromInputs.slice(0, step * batch, (step + 1) * batch), state);
      state = active ? state.map((old, part) => g.where(share(active, step), stepped[part], old)) : stepped;
      outputs[step] = state[0];
    }
    const output = length > 0 ? g.concat(outputs).reshape([length, batch, width]) : g.full([0, batch, width], 0);
    // As in onnxruntime, a sequence of no steps ends in zeros.
    return { output: withoutPadding(output), last: state.map((part) => (lengths ? g.where(lengths, part, 0) : part)) };
  };

  const results = range(directions).map(unroll);
  const outputs = results.map(({ output }) => output);
  const finals = cell.states.map((_, part) => swapped(g.stack(results.map(({ last }) => last[part]))));
  // The directions are joined as the inner axis, which is where the next layer nearly always wants them.
  const joined = g.stack(outputs, 2);
  return [isBatchFirst ? joined.transpose(0, 1) : joined.transpose(1, 2), ...finals];
}

const operatorOf = (cell: Cell, inputs: number, attributes: Operator["attributes"]): Operator => ({
  since: 7,
  inputs: [3, inputs],
  outputs: 1 + cell.states.length,
  attributes: {
    hidden_size: "int",
    direction: ["forward", "reverse", "bidirectional"],
    layout: [0, 1],
    clip: "float",
    activations: "strings",
    activation_alpha: "floats",
    activation_beta: "floats",
    ...attributes,
  },
  refuse: refuseActivations,
  build: (call) => recurrent(call, cell),
});

export const RECURRENT: Record<string, Operator> = {
  RNN: operatorOf(RNN, 6, {}),
  GRU: operatorOf(GRU, 6, { linear_before_reset: "int" }),
  LSTM: operatorOf(LSTM, 8, { input_forget: [0, 1] }),
};
