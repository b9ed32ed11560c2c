// Traces steps for one set of inputs. What is known by then is computed on the host, and the rest becomes Values.
import { RlxError } from "../errors.js";
import type { Value } from "../graph/value.js";
import { Call, FOLDED_ELEMENTS, type Operand, type Step, type Tracing, dtypeOf } from "./call.js";
import { isCode } from "./elements.js";
import { Known } from "./known.js";
import { unroll } from "./loops.js";
import { chosenInputs, isTrue } from "./operators/control.js";
import { withFactors } from "./operators/factors.js";
import type { Program } from "./program.js";
import { weightIn } from "./storage.js";

/** Thrown where the host alone is running a step, and cannot finish it. */
export const NEEDS_DEVICE = new Error("the step needs the device");

/** Stands between a step and its operator, and may change the inputs or look at the results. */
export type Interpose = (call: Call, build: () => Operand[]) => Operand[];

/** These only move elements, so quantised ones that are held as f32 stay so. */
const MOVES = new Set(
  "Concat Flatten Gather Identity MaxPool Reshape Slice Split Squeeze Transpose Unsqueeze".split(" "),
);

function build(call: Call): Operand[] {
  const { op, operator, types } = call.step;
  const odd = operator.known?.find((at) => call.inputs[at] && !(call.inputs[at] instanceof Known));
  if (odd !== undefined && op !== "If") throw cannotTrain(`"${call.step.inputs[odd]}" decides a shape`);
  // ONNX keeps an integer type where PyTorch, and so Rlx, would promote it.
  return [withFactors(call) ?? operator.build(call)].flat().map((result, at) => {
    const type = types[at] ?? types[0];
    const isAsWanted = result.dtype === dtypeOf(type) || operator.givesFloats || (isCode(type) && MOVES.has(op));
    return result instanceof Known || isAsWanted ? result : result.cast(dtypeOf(type));
  });
}

export function cannotTrain(reason: string): RlxError {
  const advice = "so only `run` can compute it; asModel's option output can name a tensor before it";
  return new RlxError("unsupported", `${reason} and depends on the data, ${advice}`);
}

export function within<T>({ title }: Pick<Step, "title">, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    throw cause instanceof RlxError ? new RlxError(cause.code, `${title}: ${cause.message}`, { cause }) : cause;
  }
}

export class Translation {
  /** Of the Loops that it has unrolled. */
  iterations = 0;

  constructor(
    readonly program: Program,
    readonly tracing: Tracing,
    /** The inputs, and then every step's results. */
    readonly tensors: Map<string, Operand>,
    private readonly interpose: Interpose = (_, proceed) => proceed(),
  ) {}

  #ready(name: string): Operand | undefined {
    return this.tensors.get(name) ?? this.program.constants.get(name);
  }

  /** Runs the steps that make a tensor from stored ones. A constant result is kept for later traces. */
  #derive(wanted: string): void {
    const { derived, constants } = this.program;
    const stack = [derived.get(wanted)!];
    for (let step; (step = stack.at(-1));) {
      const waiting = step.inputs.find((name) => derived.has(name) && !this.#ready(name));
      if (waiting) {
        stack.push(derived.get(waiting)!);
        continue;
      }
      this.run(stack.pop()!);
      for (const name of step.outputs) {
        const result = this.tensors.get(name);
        if (result instanceof Known && result.data.length <= FOLDED_ELEMENTS) constants.set(name, result);
      }
    }
  }

  /** Whether a tensor can be found. One of a branch that was not taken cannot. */
  has(name: string): boolean {
    const { derived, weights } = this.program;
    return this.#ready(name) !== undefined || derived.has(name) || weights.has(name);
  }

  find(name: string): Operand {
    if (!this.has(name)) throw NEEDS_DEVICE;
    if (this.#ready(name)) return this.#ready(name)!;
    if (this.program.derived.has(name)) this.#derive(name);
    else this.tensors.set(name, weightIn(this.tracing, this.program, name));
    return this.tensors.get(name)!;
  }

  /** A tensor on the device, in the type that the file gives it. */
  value(name: string): Value {
    return within({ title: `the output "${name}"` }, () => {
      const [value, dtype] = [this.tracing.value(this.find(name)), dtypeOf(this.program.types.get(name)!)];
      return value.dtype === dtype ? value : value.cast(dtype);
    });
  }

  /** Where a condition is only on the device, as in training, both branches are taken. */
  isTaken({ guards }: Step): boolean {
    return guards.every(({ name, value }) => {
      const condition = this.find(name);
      return !(condition instanceof Known) || isTrue(condition) === value;
    });
  }

  /**
   * In training, an input of a step whose branch may not be taken. It gets no gradient then: the branch's own is 0, but
   * that times a NaN, such as the root of a negative number, would spoil the weights.
   */
  #shielded(operand: Operand, { guards }: Step): Operand {
    const { g, trains, factors } = this.tracing;
    if (!trains || operand instanceof Known || operand.dtype !== "f32" || factors.get(operand)?.isStored)
      return operand;
    return guards.reduce((x, { name, value }) => {
      const condition = this.find(name);
      return condition instanceof Known ? x : g.where(condition.reshape([]).eq(Number(value)), x, x.detach());
    }, operand);
  }

  run(step: Step): void {
    if (!within(step, () => this.isTaken(step))) return;
    const names = step.op === "If" ? within(step, () => chosenInputs(step, this.find(step.inputs[0]))) : step.inputs;
    const inputs = names.map((name) => (name ? this.#shielded(this.find(name), step) : undefined));
    const call = new Call(this.tracing, step, inputs);
    const results = within(step, () => this.interpose(call, () => (step.body ? unroll(call, this) : build(call))));
    results.forEach((result, at) => step.outputs[at] && this.tensors.set(step.outputs[at], result));
    if (results.length === 0 && step.spelled) this.runAll(step.spelled);
  }

  runAll(steps: Step[]): this {
    for (const step of steps) this.run(step);
    return this;
  }
}
