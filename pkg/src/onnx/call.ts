// What an operator's definition declares, and what it is handed for one node.
import { show } from "../check.js";
import { RlxError } from "../errors.js";
import { Graph } from "../graph/graph.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { sizeOf } from "../tensor.js";
import type { DType } from "../types.js";
import type { Element } from "./elements.js";
import { Known } from "./known.js";
import type { Attribute, FileNode, Guard } from "./proto.js";

export type Operand = Known | Value;

/** Past this many elements, the device computes a result even if the host could. */
export const FOLDED_ELEMENTS = 1 << 12;

export interface Operator {
  /** The first opset in which it has this meaning. */
  since?: number;
  /** How many inputs it needs, and how many it takes. Default one. */
  inputs?: [number, number];
  /** How many outputs it can give. Default one. */
  outputs?: number;
  /** The kind of each attribute, or the values that are supported. A node with any other is refused. */
  attributes?: Record<string, Attribute["kind"] | (string | number)[]>;
  /** The attributes that have no default. */
  required?: string[];
  /** The inputs whose values must be known while tracing, since they decide a shape. */
  known?: number[];
  /** In place of `known`, where a node's attributes decide that. */
  knownFor?(node: FileNode): number[];
  /** An input of which only the shape or the type matters. */
  unread?: number;
  /** Whether it gives a Known when its inputs are known. */
  folds?: boolean;
  /** Whether it picks elements by the values of its `known` inputs, so that the host runs it on every new input. */
  selects?: boolean;
  /** Whether its integer results may stay f32, which has a gradient. */
  givesFloats?: boolean;
  /** The type of each output. Default: that of the first input. */
  types?(inputs: Element[], node: FileNode): Element[];
  /** What else the node asks for that is not supported. */
  refuse?(node: FileNode, facts: Facts): string | undefined;
  build(call: Call): Operand | Operand[];
}

/** What the file says of a tensor, by name. */
export interface Facts {
  rank(name: string): number | undefined;
  /** The value of a constant with one element. */
  scalar(name: string): number | undefined;
  isUsed(name: string): boolean;
}

/** A checked node, which holds nothing of the file's bytes. */
export interface Step {
  /** For messages. */
  title: string;
  op: string;
  operator: Operator;
  inputs: string[];
  outputs: string[];
  attributes: Map<string, number | string | number[] | string[]>;
  /** Of the first output, and then of the others if they differ. */
  types: Element[];
  /** Whether a shape depends on its result, so that it must be folded. */
  needed: boolean;
  /** The file's steps that this one stands for. They are traced in its place if its operator gives no result. */
  spelled?: Step[];
  /** The branches that it is in, outermost first. It is skipped unless they are all taken. */
  guards: Guard[];
  /** A Loop's. */
  body?: Block;
  /**
   * Whether the host runs it, between two programs: always; or if it follows a selection and its inputs are small enough
   * to read back; or if its inputs are on the host anyway.
   */
  host?: "always" | "follows" | "may";
}

/** The graph, or the body of a Loop. */
export interface Block {
  inputs: string[];
  outputs: string[];
  steps: Step[];
  /** The shape that the file states for each output. */
  stated: ((number | string)[] | undefined)[];
}

/** A quantised tensor as `(codes + offset) * scale`. Those two are scalars, or have the codes' rank. */
export interface Factors {
  codes: Value;
  offset?: Operand;
  scale?: Value;
  /** Whether the codes are a stored weight, which the integer kernels can read. */
  isStored: boolean;
}

/** The tensors that a step reads, with the conditions of its branches. */
export const readsOf = ({ inputs, guards }: Step): string[] =>
  [...inputs, ...guards.map(({ name }) => name)].filter(Boolean);

/** Those of them whose values must be known while it is traced. */
export function knownReadsOf({ inputs, guards, needed, operator: { known = [], unread } }: Step): string[] {
  const own = inputs.filter((name, at) => name && (known.includes(at) || (needed && at !== unread)));
  return [...own, ...guards.map(({ name }) => name)];
}

export const dtypeOf = ({ integer }: Element): DType => (integer ? "i32" : "f32");

/** What the nodes of one trace share. */
export class Tracing {
  readonly g: Graph;
  /** What some Values are made of, so that a product can use their codes. */
  readonly factors = new Map<Operand, Factors>();
  /** Whether gradients may be asked for. */
  trains = false;
  mostFolded = FOLDED_ELEMENTS;
  readonly #uploaded = new Map<Known, Value>();

  constructor(
    readonly trace: Trace,
    readonly opset: number,
  ) {
    this.g = new Graph(trace);
  }

  value(operand: Operand): Value {
    if (!(operand instanceof Known)) return operand;
    if (!this.#uploaded.has(operand)) this.#uploaded.set(operand, this.g.constant(operand.narrow()));
    return this.#uploaded.get(operand)!;
  }
}

export class Call {
  readonly g: Graph;
  /** Of the first output. */
  readonly type: Element;
  readonly dtype: DType;

  constructor(
    readonly tracing: Tracing,
    readonly step: Step,
    readonly inputs: (Operand | undefined)[],
  ) {
    [this.g, this.type, this.dtype] = [tracing.g, step.types[0], dtypeOf(step.types[0])];
  }

  /** The first input's. */
  get shape(): number[] {
    return this.inputs[0]!.shape;
  }

  /** Whether a result of this shape is for the host to compute, if it can. */
  folds(shape: number[]): boolean {
    return this.step.needed || sizeOf(shape) <= this.tracing.mostFolded;
  }

  /** Every input, if they are all known and a result of this shape folds. */
  allKnown(shape: number[]): Known[] | undefined {
    const { inputs } = this;
    return this.folds(shape) && inputs.every((input) => input instanceof Known) ? inputs : undefined;
  }

  /** The first input, on the host if it is known and a result of this shape folds. */
  operand(shape = this.shape): Operand {
    return this.folds(shape) ? this.inputs[0]! : this.value(0);
  }

  /** An input on the device. */
  value(at: number): Value {
    return this.tracing.value(this.inputs[at]!);
  }

  optional(at: number): Value | undefined {
    return this.inputs[at] && this.value(at);
  }

  /** One of the operator's `known` inputs, or the attribute that stood for it in older opsets. */
  numbers(at: number, attribute = ""): number[] | undefined {
    const [input, old] = [this.inputs[at] as Known | undefined, this.list(attribute)];
    if (input && old) throw new RlxError("format", `${attribute} is given both as an input and as an attribute`);
    return input ? [...input.data] : old;
  }

  integers(at: number, attribute?: string): number[] | undefined {
    const numbers = this.numbers(at, attribute);
    if (numbers?.every(Number.isInteger) ?? true) return numbers;
    throw new RlxError("format", `input ${at} must hold integers, not ${show(numbers)}`);
  }

  number(name: string, otherwise?: number): number {
    return (this.step.attributes.get(name) as number | undefined) ?? otherwise ?? missing(name);
  }

  text(name: string, otherwise: string): string {
    return (this.step.attributes.get(name) as string | undefined) ?? otherwise;
  }

  texts(name: string): string[] | undefined {
    return this.step.attributes.get(name) as string[] | undefined;
  }

  list(name: string): number[] | undefined {
    const value = this.step.attributes.get(name) as number | number[] | undefined;
    return typeof value === "number" ? [value] : value;
  }

  /** The attribute `axis`, counted from the front of the first input. */
  axis(otherwise?: number): number {
    return axesOf([this.number("axis", otherwise)], this.shape.length)[0];
  }
}

export function missing(name: string): never {
  throw new RlxError("format", `${name} is missing`);
}

export function expectShape(holds: boolean, message: string): asserts holds {
  if (!holds) throw new RlxError("shape", message);
}

/** Distinct axes, where a negative one counts from the end. */
export function axesOf(axes: number[], rank: number): number[] {
  const odd = axes.find((axis) => axis < -rank || axis >= rank);
  expectShape(odd === undefined, `axis ${odd} is out of range for a tensor of rank ${rank}`);
  const found = axes.map((axis) => (axis + rank) % rank);
  expectShape(new Set(found).size === found.length, `axes ${show(axes)} name an axis twice`);
  return found;
}
