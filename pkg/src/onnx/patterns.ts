// Finds the layer norms, GELUs and attention that an exporter spelled out, so that they are traced as Rlx's own.
// A match replaces only its last step. The others stay for whatever else reads them, and are otherwise dropped.
import { attention } from "./attention.js";
import type { Step } from "./call.js";
import type { Known } from "./known.js";
import { standardise } from "./operators/layers.js";
import { reducedAxes } from "./operators/reductions.js";
import { OPERATORS } from "./operators/table.js";

/** The tensors at which a graph starts and stops. */
export interface Ends {
  /** Initialisers and Constant nodes. */
  stored: Set<string>;
  results: string[];
}

export class Matcher {
  readonly #producers = new Map<string, Step>();
  readonly #readers = new Map<string, number>();

  constructor(
    steps: Step[],
    readonly constants: Map<string, Known>,
    readonly ends: Ends,
  ) {
    for (const step of steps) this.#producers.set(step.outputs[0], step);
    for (const name of [...steps.flatMap(({ inputs }) => inputs), ...ends.results]) {
      this.#readers.set(name, this.readers(name) + 1);
    }
  }

  producer(name: string): Step | undefined {
    return this.#producers.get(name);
  }

  /** How many times a tensor is a step's input or the graph's output. */
  readers(name: string): number {
    return this.#readers.get(name) ?? 0;
  }

  from(name: string | undefined, op: string): Step | undefined {
    const step = this.#producers.get(name!);
    return step?.op === op ? step : undefined;
  }

  scalar(name: string | undefined): number {
    const constant = this.constants.get(name!);
    return constant?.shape.length === 0 ? constant.data[0] : NaN;
  }

  /** Like `scalar`, but also for a vector of one element. */
  single(name: string): number {
    const constant = this.constants.get(name);
    return constant?.data.length === 1 && constant.shape.length <= 1 ? constant.data[0] : NaN;
  }

  /** For `a + number` or `number + a`. */
  offset(name: string | undefined): [string, number] | undefined {
    const terms = this.from(name, "Add")?.inputs ?? [];
    const at = terms.findIndex((term) => !Number.isNaN(this.scalar(term)));
    return at < 0 ? undefined : [terms[1 - at], this.scalar(terms[at])];
  }

  /** A tensor as a number times some other tensors. It looks no further than `depth` steps, nor into `whole`. */
  factors(name: string, whole?: string, depth = 4): { scale: number; rest: string[] } {
    if (!Number.isNaN(this.scalar(name))) return { scale: this.scalar(name), rest: [] };
    const step = name === whole || depth === 0 ? undefined : this.#producers.get(name);
    const [a, b] = step?.inputs ?? [];
    const power = step?.op === "Pow" ? this.scalar(b) : NaN;
    if (power === 2 || power === 3) return { scale: 1, rest: Array(power).fill(a) };
    if (step?.op !== "Mul" && !(step?.op === "Div" && this.scalar(b))) return { scale: 1, rest: [name] };
    const [left, right] = [a, b].map((part) => this.factors(part, whole, depth - 1));
    const scale = step.op === "Mul" ? left.scale * right.scale : left.scale / right.scale;
    return { scale, rest: [...left.rest, ...right.rest] };
  }

  /** Whether a tensor is `scale` times `x` to a power. */
  isMultiple(name: string, scale: number, x: string, power: number, tolerance: number): boolean {
    const found = this.factors(name, x);
    const near = Math.abs(found.scale / scale - 1) <= tolerance;
    return near && found.rest.length === power && found.rest.every((factor) => factor === x);
  }

  /** What a ReduceMean that keeps its axes reads, and a text that is the same for the same axes. */
  mean(name: string | undefined): { step: Step; of: string; axes: string } | undefined {
    const step = this.from(name, "ReduceMean");
    if (!step || step.attributes.get("keepdims") === 0) return undefined;
    const [of, input] = step.inputs;
    const axes = input ? this.constants.get(input)?.data : (step.attributes.get("axes") as number[] | undefined);
    return axes?.length ? { step, of, axes: axes.join() } : undefined;
  }
}

/** (x - mean(x)) / sqrt(mean((x - mean(x))²) + eps) */
function layerNorm(step: Step, match: Matcher): Step | undefined {
  if (step.op !== "Div") return undefined;
  const [x, subtracted] = match.from(step.inputs[0], "Sub")?.inputs ?? [];
  const [variance, eps = NaN] = match.offset(match.from(step.inputs[1], "Sqrt")?.inputs[0]) ?? [];
  const [first, second] = [match.mean(subtracted), match.mean(variance)];
  if (!first || !second || first.of !== x || first.axes !== second.axes || !(eps >= 0)) return undefined;
  const { scale, rest } = match.factors(second.of, undefined, 1);
  const isCentred = (name: string) => String(match.from(name, "Sub")?.inputs) === String([x, subtracted]);
  if (scale !== 1 || rest.length !== 2 || !rest.every(isCentred)) return undefined;
  const { inputs, attributes } = first.step;
  return {
    ...step,
    inputs,
    attributes,
    operator: { build: (call) => standardise(call.value(0), reducedAxes(call), eps) },
  };
}

/** x / 2 · (1 + erf(x / √2)), or x / 2 · (1 + tanh(√(2 / π) · (x + 0.044715 x³))), multiplied in any order. */
function gelu(step: Step, match: Matcher): Step | undefined {
  if (step.op !== "Mul") return undefined;
  // Constants are compared as closely as their type can hold them.
  const tolerance = step.types[0].bytes === 2 ? 1e-3 : 1e-6;
  const { scale, rest } = match.factors(step.outputs[0], undefined, 2);
  if (scale !== 0.5 || rest.length !== 2) return undefined;
  for (const [x, gate] of [rest, rest.toReversed()]) {
    const [curve, one] = match.offset(gate) ?? [];
    const [erf, tanh] = [match.from(curve, "Erf"), match.from(curve, "Tanh")];
    const inner = tanh && match.factors(tanh.inputs[0], undefined, 1);
    const terms = (inner?.rest.length === 1 && match.from(inner.rest[0], "Add")?.inputs) || [];
    const isExact = erf && match.isMultiple(erf.inputs[0], Math.SQRT1_2, x, 1, tolerance);
    const isTanh =
      terms.includes(x) &&
      Math.abs(inner!.scale / Math.sqrt(2 / Math.PI) - 1) <= tolerance &&
      match.isMultiple(terms[1 - terms.indexOf(x)], 0.044715, x, 3, tolerance);
    if (one !== 1 || !(isExact || isTanh)) continue;
    const attributes = new Map([["approximate", isExact ? "none" : "tanh"]]);
    return { ...step, op: "Gelu", operator: OPERATORS.get("Gelu")!, inputs: [x], attributes };
  }
}

export function recognise(steps: Step[], constants: Map<string, Known>, ends: Ends): Step[] {
  const match = new Matcher(steps, constants, ends);
  const replace = (step: Step) => layerNorm(step, match) ?? gelu(step, match) ?? attention(step, match) ?? step;
  return steps.map((step) => (step.types[0].integer || step.needed ? step : replace(step)));
}
