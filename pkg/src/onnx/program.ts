// A checked graph, made ready to trace: its steps, and which of its tensors are weights and which are constants.
import { RlxError } from "../errors.js";
import type { Store } from "../graph/store.js";
import { sizeOf } from "../tensor.js";
import { type Blocked, takeBlocked } from "./blocks.js";
import { type Block, type Step, dtypeOf, knownReadsOf, readsOf } from "./call.js";
import { BOOL, ELEMENTS, type Element, FLOAT, INT64, numbersOfTensor } from "./elements.js";
import { Known } from "./known.js";
import { Level, findNeeds } from "./needs.js";
import { allNodes, damaged, nameOf } from "./nesting.js";
import { READ_AS_FLOAT } from "./operators/quantised.js";
import { takesSequence } from "./operators/sequences.js";
import { OPERATORS } from "./operators/table.js";
import { recognise } from "./patterns.js";
import type { FileGraph, FileModel, FileNode, FilePort, FileTensor } from "./proto.js";
import { restoreBiases, separateCopies } from "./restore.js";
import { type Candidate, type Weight, chooseWeights } from "./weights.js";

/** A stored tensor with more floats than this is taken for a weight, and the host does not compute shapes from it. */
const MOST_SETTINGS = 64;

export interface Port extends Omit<FilePort, "type"> {
  type: Element;
}

export interface Input extends Port {
  /** Whether an initialiser stands in when it is not given. */
  optional: boolean;
  /** Whether its values decide a shape or a branch. */
  needed: boolean;
}

export interface Program {
  opset: number;
  main: Block;
  inputs: Input[];
  outputs: Port[];
  types: Map<string, Element>;
  levels: Map<string, Level>;
  constants: Map<string, Known>;
  weights: Map<string, Weight>;
  /** The steps that read only stored tensors, by their results. They are in no block, and run where they are read. */
  derived: Map<string, Step>;
  /** The store of the weights that have a `form`, once they are loaded. */
  quantised?: Store;
  /** How many of the file's nodes use each operator. */
  operators: Record<string, number>;
}

/** A program, and what its weights are loaded from. */
export interface Prepared {
  program: Program;
  tensors: Map<string, FileTensor>;
  blocked: Map<string, Blocked>;
  /** For each weight that the exporter merged with an equal one, that one. */
  copies: Map<string, string>;
  /** Those tensors that are not the values of Constant nodes. */
  initialisers: Set<string>;
}

const namesOf = (ports: { name: string }[]) => ports.map(({ name }) => name);

/** With those of the Loops' bodies. */
const allSteps = (steps: Step[]): Step[] =>
  steps.flatMap((step) => (step.body ? [...allSteps(step.body.steps), step] : step));

/** `types` has those of the node's inputs, and gains those of its outputs. */
function stepOf(node: FileNode, types: Map<string, Element>): Step {
  const { op, inputs, outputs, guards = [] } = node;
  const [declared, given] = [OPERATORS.get(op)!, inputs.map((name) => types.get(name)!)];
  const operator = declared.knownFor ? { ...declared, known: declared.knownFor(node) } : declared;
  const odd = inputs.find((_, at) => given[at]?.item && !takesSequence(op, at));
  if (odd) damaged(node, `"${odd}" is a sequence`);
  node.body?.inputs.forEach(({ name }, at) => types.set(name, [INT64, BOOL][at] ?? given[at]));
  const body = node.body && blockOf(node.body, types);
  const own = body?.outputs.slice(1).map((name) => types.get(name)!) ?? operator.types?.(given, node) ?? [given[0]];
  outputs.forEach((name, at) => name && types.set(name, own[at] ?? own[0]));
  const attributes: Step["attributes"] = new Map();
  for (const [name, { kind, value }] of node.attributes) {
    if (kind !== "graph") attributes.set(name, kind === "tensor" ? [...numbersOfTensor(value)] : value!);
  }
  const title = `${op}, ${nameOf(node)}`;
  // Only the host can hold a sequence.
  const host = [...given, ...own].some((type) => type?.item) ? "always" : undefined;
  return { title, op, operator, inputs, outputs, attributes, types: own, needed: false, guards, body, host };
}

function blockOf({ nodes, inputs, outputs }: FileGraph, types: Map<string, Element>): Block {
  const steps = nodes.filter(({ op }) => op !== "Constant").map((node) => stepOf(node, types));
  const stated = outputs.map(({ shape }) => shape);
  return { inputs: namesOf(inputs), outputs: namesOf(outputs), steps: live(steps, namesOf(outputs)), stated };
}

/** The steps that the outputs depend on. */
export function live(steps: Step[], outputs: string[]): Step[] {
  const wanted = new Set(outputs);
  const isLive = (step: Step) => {
    if (!step.outputs.some((name) => name && wanted.has(name))) return false;
    for (const name of readsOf(step)) wanted.add(name);
    return true;
  };
  return steps.toReversed().filter(isLive).reverse();
}

function markProductsReadAsFloats(steps: Step[], results: string[]): void {
  const isFloatCast = ({ op, types }: Step) => op === "Cast" && !types[0].integer;
  const asIntegers = new Set([
    ...results,
    ...steps.flatMap((step) => (isFloatCast(step) ? [] : [...step.inputs, ...(step.body?.outputs ?? [])])),
  ]);
  for (const { op, outputs, attributes } of steps) {
    if (op.endsWith("Integer") && !asIntegers.has(outputs[0])) attributes.set(READ_AS_FLOAT, 1);
  }
}

/** Takes the steps that read only `fixed` tensors out of a block. `fixed` gains their results. */
function takeDerived(block: Block, fixed: Set<string>, { derived, levels }: Pick<Program, "derived" | "levels">): void {
  block.steps = block.steps.filter((step) => {
    if (step.body) takeDerived(step.body, fixed, { derived, levels });
    const unguarded = { ...step, guards: [] };
    const varies = step.host || step.op === "If" || step.op.startsWith("Random");
    if (varies || !readsOf(unguarded).every((name) => fixed.has(name))) return true;
    if (knownReadsOf(unguarded).some((name) => levels.get(name) === Level.Computed)) return true;
    for (const name of step.outputs.filter(Boolean)) {
      derived.set(name, unguarded);
      fixed.add(name);
    }
    return false;
  });
}

/** `given` are the graph's initialisers and constants, with their data. */
export function prepare(graph: FileModel, given: FileTensor[]): Prepared {
  const counts = new Map<string, number>();
  for (const { op } of allNodes(graph.nodes)) counts.set(op, (counts.get(op) ?? 0) + 1);
  const tensors = new Map(given.map((tensor) => [tensor.name, tensor]));
  const blocked = takeBlocked(graph.nodes, given);
  const copies = separateCopies(graph);
  for (const [name, original] of copies) tensors.set(name, { ...tensors.get(original)!, name });
  restoreBiases(graph, tensors);
  const initialisers = new Set([...namesOf(graph.initializers), ...copies.keys()]);
  const candidates: Candidate[] = [
    ...[...tensors.values()].map(({ name, shape, type }): Candidate => {
      return { name, shape, type: ELEMENTS[type]!, origin: initialisers.has(name) ? "initialiser" : "constant" };
    }),
    ...[...blocked].map(([name, { shape }]): Candidate => ({ name, shape, type: FLOAT, origin: "blocks" })),
  ];

  const types = new Map<string, Element>();
  const levels = new Map<string, Level>();
  for (const { name, type, shape = [] } of graph.inputs) {
    types.set(name, ELEMENTS[type!]!);
    levels.set(name, types.get(name)!.integer || shape.length < 2 ? Level.Given : Level.Computed);
  }
  for (const { name, type, shape, origin } of candidates) {
    const isSetting = origin !== "blocks" && (type.integer || sizeOf(shape) <= MOST_SETTINGS);
    types.set(name, type);
    levels.set(name, isSetting ? Level.Fixed : Level.Computed);
  }
  const main = blockOf(graph, types);
  const sequence = main.outputs.find((name) => types.get(name)!.item);
  if (sequence) throw new RlxError("unsupported", `the output "${sequence}" is a sequence, and Rlx gives only tensors`);
  const needed = findNeeds(main, levels);

  const required = main.inputs.filter((name) => !initialisers.has(name));
  const free = candidates.filter(({ name, origin }) => origin === "blocks" || !needed.has(name));
  const weights = chooseWeights(allSteps(main.steps), free, { inputs: required, outputs: main.outputs }, types);
  const read = new Set([...allSteps(main.steps).flatMap(readsOf), ...main.outputs]);
  const constants = new Map<string, Known>();
  for (const [name, tensor] of tensors) {
    if (weights.has(name) || !read.has(name)) continue;
    constants.set(name, new Known(numbersOfTensor(tensor), tensor.shape, dtypeOf(types.get(name)!)));
  }

  // A stored tensor that is also an input may be replaced, so nothing can rely on it.
  const [settled, fixed] = [new Map(constants), new Set(namesOf(candidates))];
  for (const name of main.inputs) for (const stored of [settled, fixed]) stored.delete(name);
  const stored = new Set(namesOf(candidates));
  for (const block of [main, ...allSteps(main.steps).flatMap(({ body }) => body ?? [])]) {
    block.steps = live(recognise(block.steps, settled, { stored, results: block.outputs }), block.outputs);
  }
  markProductsReadAsFloats(allSteps(main.steps), main.outputs);
  const derived = new Map<string, Step>();
  takeDerived(main, fixed, { derived, levels });

  const portOf = ({ name, shape }: FilePort): Port => ({ name, shape, type: types.get(name)! });
  const inputs = graph.inputs.map((input) => ({
    ...portOf(input),
    optional: initialisers.has(input.name),
    needed: needed.has(input.name),
  }));
  const [outputs, operators] = [graph.outputs.map(portOf), Object.fromEntries(counts)];
  const program = { opset: graph.opset, main, inputs, outputs, types, levels, constants, weights, derived, operators };
  return { program, tensors, blocked, copies, initialisers };
}
