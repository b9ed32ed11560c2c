// Runs single steps on the host, between the device's programs.
import type { Trace } from "../graph/trace.js";
import { Variable } from "../graph/variable.js";
import { sizeOf } from "../tensor.js";
import { FOLDED_ELEMENTS, type Operand, type Step, Tracing, knownReadsOf, readsOf } from "./call.js";
import { type Held, toKnown } from "./held.js";
import type { Program } from "./program.js";
import type { Stage } from "./stages.js";
import { NEEDS_DEVICE, Translation } from "./translate.js";

/** What follows a selection stays on the host up to this size, since the device would compile for each new one. */
export const FOLLOWING_ELEMENTS = 1 << 18;

/** An operator that touches this trace is left for the device. */
const NO_TRACE = new Proxy({} as Trace, {
  get() {
    throw NEEDS_DEVICE;
  },
});

function mostElements({ host, needed }: Step): number {
  if (host === "always" || needed) return Infinity;
  return host === "follows" ? FOLLOWING_ELEMENTS : FOLDED_ELEMENTS;
}

/** The tensors to read back from the device before a stage. */
export function wantedOnHost({ steps }: Stage, held: Map<string, Held>): string[] {
  const wanted = new Set<string>();
  for (const step of steps) {
    for (const name of knownReadsOf(step)) wanted.add(name);
    if (step.body || (step.host !== "always" && step.host !== "follows")) continue;
    step.inputs.forEach((name, at) => {
      const isSmall = held.has(name) && sizeOf(held.get(name)!.shape) <= mostElements(step);
      if (isSmall && at !== step.operator.unread) wanted.add(name);
    });
  }
  return [...wanted].filter((name) => held.get(name) instanceof Variable);
}

export class Host {
  readonly #tracing: Tracing;

  /** `held` gains the steps' results. */
  constructor(
    private readonly program: Program,
    private readonly held: Map<string, Held>,
  ) {
    this.#tracing = new Tracing(NO_TRACE, program.opset);
  }

  #translation(step: Step): Translation {
    const [most, known] = [mostElements(step), knownReadsOf(step)];
    const operands = new Map<string, Operand>();
    for (const name of readsOf(step)) {
      const held = this.held.get(name);
      if (!held) continue;
      if (!(held instanceof Variable) && (known.includes(name) || sizeOf(held.shape) <= most)) {
        const values = toKnown(held);
        this.held.set(name, values);
        operands.set(name, values);
      } else if (step.inputs.length === 1 && step.operator.unread === 0) operands.set(name, held as Operand);
    }
    this.#tracing.mostFolded = most;
    return new Translation(this.program, this.#tracing, operands);
  }

  /** Of a step that always runs on the host. */
  isTaken(step: Step): boolean {
    return this.#translation({ ...step, inputs: [] }).isTaken(step);
  }

  /** Tells whether the step is done with: run, or found to be in a branch that is not taken. */
  attempt(step: Step): boolean {
    const translation = this.#translation(step);
    try {
      translation.run(step);
    } catch (error) {
      if (error === NEEDS_DEVICE) return false;
      throw error;
    }
    for (const name of step.outputs) {
      const result = translation.tensors.get(name);
      if (result) this.held.set(name, result as Held);
    }
    return true;
  }
}
