// A checked graph, made ready to trace: its steps, and which of its tensors are weights and which are constants.
import type { Usage } from "../generated/relaxed.js";
import { sizeOf } from "../tensor.js";
import { type Step, dtypeOf } from "./call.js";
import { ELEMENTS, type Element, numbersOfTensor } from "./elements.js";
import { Known } from "./known.js";
import { OPERATORS } from "./operators/table.js";
import { recognise } from "./patterns.js";
import type { FileGraph, FileNode, FilePort, FileTensor } from "./proto.js";
import { nameOf, neededTensors } from "./support.js";

/** A Constant node with more floats than this stays on the device, so that each plan does not hold a copy. */
const LARGEST_CONSTANT = 1 << 12;

export interface Weight {
  shape: number[];
  /** Decides its layout on the device. */
  usage: Usage;
  trained: boolean;
}

export interface Port extends Omit<FilePort, "type"> {
  type: Element;
}

export interface Input extends Port {
  /** Whether an initialiser stands in when it is not given. */
  optional: boolean;
  /** Whether its values decide a shape, and so which plan is used. */
  needed: boolean;
}

export interface Program {
  opset: number;
  steps: Step[];
  inputs: Input[];
  outputs: Port[];
  constants: Map<string, Known>;
  weights: Map<string, Weight>;
  /** How many of the file's nodes use each operator. */
  operators: Record<string, number>;
}

/** `types` has those of the node's inputs, and gains those of its outputs. */
function stepOf(node: FileNode, types: Map<string, Element>, needed: boolean): Step {
  const { op, inputs, outputs } = node;
  const [operator, given] = [OPERATORS.get(op)!, inputs.map((name) => types.get(name)!)];
  const own = operator.types?.(given, node) ?? [given[0]];
  outputs.forEach((name, at) => types.set(name, own[at] ?? own[0]));
  const attributes: Step["attributes"] = new Map();
  for (const [name, { kind, value }] of node.attributes) {
    attributes.set(name, kind === "tensor" ? [...numbersOfTensor(value)] : value!);
  }
  return { title: `${op}, ${nameOf(node)}`, op, operator, inputs, outputs, attributes, types: own, needed };
}

/** The steps that the outputs depend on. */
function live(steps: Step[], outputs: string[]): Step[] {
  const wanted = new Set(outputs);
  const isLive = (step: Step) => {
    if (!step.outputs.some((name) => name && wanted.has(name))) return false;
    for (const name of step.inputs) wanted.add(name);
    return true;
  };
  return steps.toReversed().filter(isLive).reverse();
}

interface Use {
  step: Step;
  at: number;
  transposed: boolean;
}

/** Where each tensor is read, seen through the operators that leave a weight's values as they are. */
function usesOf(steps: Step[]): Map<string, Use[]> {
  const uses = new Map<string, Use[]>();
  for (const step of steps.toReversed()) {
    const flips = step.op === "Transpose" && String(step.attributes.get("perm") ?? [1, 0]) === "1,0";
    const passes = flips || step.op === "Identity" || (step.op === "Cast" && !step.types[0].integer);
    step.inputs.forEach((name, at) => {
      const onward = (uses.get(step.outputs[0]) ?? []).map((use) => ({ ...use, transposed: use.transposed !== flips }));
      if (!uses.has(name)) uses.set(name, []);
      uses.get(name)!.push(...(passes && onward.length > 0 ? onward : [{ step, at, transposed: false }]));
    });
  }
  return uses;
}

function usageOf({ step: { op, attributes }, at, transposed }: Use, rank: number): Usage {
  if (op === "Gather" && at === 0 && rank === 2) {
    const axis = (attributes.get("axis") as number | undefined) ?? 0;
    return (axis === 0 || axis === -2) !== transposed ? "table" : "plain";
  }
  if (at !== 1) return "plain";
  if (rank === 2 && (op === "MatMul" || op === "Gemm")) {
    return transposed !== Boolean(attributes.get("transB")) ? "linear" : "matrix";
  }
  if (rank < 3 || !op.startsWith("Conv")) return "plain";
  return op === "Conv" && (attributes.get("group") ?? 1) === 1 ? "conv" : "groupedConv";
}

/** A table that is also a layer's weight, as in a tied language model, has the same rows for both. */
function sharedUsage(usages: Set<Usage>): Usage {
  if (usages.size === 2 && usages.has("table") && usages.has("linear")) return "table";
  return usages.size === 1 ? [...usages][0] : "plain";
}

const isStatistic = ({ step, at }: Use) => step.op === "BatchNormalization" && at >= 3;

/** `tensors` are the graph's initialisers and constants, with their data. */
export function prepare(graph: FileGraph, tensors: FileTensor[]): Program {
  const needed = neededTensors(graph.nodes);
  const initializers = new Set(graph.initializers.map(({ name }) => name));
  const types = new Map([...graph.inputs, ...tensors].map(({ name, type }) => [name, ELEMENTS[type!]!]));
  const isWeight = ({ name, shape }: FileTensor) =>
    !types.get(name)!.integer &&
    !needed.has(name) &&
    shape.length > 0 &&
    sizeOf(shape) > (initializers.has(name) ? 0 : LARGEST_CONSTANT);

  const constants = new Map<string, Known>();
  for (const tensor of tensors.filter((tensor) => !isWeight(tensor))) {
    constants.set(tensor.name, new Known(numbersOfTensor(tensor), tensor.shape, dtypeOf(types.get(tensor.name)!)));
  }
  const nodes = graph.nodes.filter(({ op }) => op !== "Constant");
  const spelled = nodes.map((node) =>
    stepOf(
      node,
      types,
      node.outputs.some((name) => needed.has(name)),
    ),
  );
  // A constant that is also an input may be replaced, so no pattern can rely on it.
  const fixed = new Map(constants);
  for (const { name } of graph.inputs) fixed.delete(name);
  const results = graph.outputs.map(({ name }) => name);
  const stored = new Set(tensors.map(({ name }) => name));
  const steps = live(recognise(live(spelled, results), fixed, { stored, results }), results);

  const [weights, uses] = [new Map<string, Weight>(), usesOf(steps)];
  for (const { name, shape } of tensors.filter(isWeight)) {
    const own = uses.get(name) ?? [];
    if (own.length === 0 && !results.includes(name)) continue;
    const usage = sharedUsage(new Set(own.map((use) => usageOf(use, shape.length))));
    weights.set(name, { shape, usage, trained: initializers.has(name) && !own.some(isStatistic) });
  }

  const counts = new Map<string, number>();
  for (const { op } of graph.nodes) counts.set(op, (counts.get(op) ?? 0) + 1);
  const portOf = ({ name, shape }: FilePort): Port => ({ name, shape, type: types.get(name)! });
  const inputs = graph.inputs.map((input) => ({
    ...portOf(input),
    optional: initializers.has(input.name),
    needed: needed.has(input.name),
  }));
  const outputs = graph.outputs.map(portOf);
  return { opset: graph.opset, steps, inputs, outputs, constants, weights, operators: Object.fromEntries(counts) };
}
