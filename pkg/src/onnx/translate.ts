// Traces a program for one set of inputs. What is known by then is computed on the host, and the rest becomes Values.
import { RlxError } from "../errors.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { Call, type Operand, type Step, Tracing, dtypeOf } from "./call.js";
import { Known } from "./known.js";
import type { Program, Weight } from "./program.js";

export function weightIn(trace: Trace, name: string, weight: Weight): Value {
  return trace.add("weight", [], { name, ...weight });
}

/** Stands between a step and its operator, and may change the inputs or look at the results. */
export type Interpose = (call: Call, build: () => Operand[]) => Operand[];

function build(call: Call): Operand[] {
  const { operator, types } = call.step;
  // ONNX keeps an integer type where PyTorch, and so Rlx, would promote it.
  return [operator.build(call)].flat().map((result, at) => {
    const dtype = dtypeOf(types[at] ?? types[0]);
    return result instanceof Known || result.dtype === dtype ? result : result.cast(dtype);
  });
}

function within<T>({ title }: Pick<Step, "title">, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    throw cause instanceof RlxError ? new RlxError(cause.code, `${title}: ${cause.message}`, { cause }) : cause;
  }
}

/** Gives the outputs, by name. */
export function translate(
  program: Program,
  trace: Trace,
  inputs: Map<string, Operand>,
  interpose: Interpose = (_, proceed) => proceed(),
): Map<string, Value> {
  const [tracing, tensors] = [new Tracing(trace, program.opset), new Map(inputs)];
  const find = (name: string) => {
    if (!tensors.has(name)) {
      tensors.set(name, program.constants.get(name) ?? weightIn(trace, name, program.weights.get(name)!));
    }
    return tensors.get(name)!;
  };
  const run = (step: Step) => {
    const call = new Call(
      tracing,
      step,
      step.inputs.map((name) => (name ? find(name) : undefined)),
    );
    const results = within(step, () => interpose(call, () => build(call)));
    results.forEach((result, at) => tensors.set(step.outputs[at], result));
    if (results.length === 0) step.spelled?.forEach(run);
  };
  program.steps.forEach(run);
  const output = (name: string) => within({ title: `the output "${name}"` }, () => tracing.value(find(name)));
  return new Map(program.outputs.map(({ name }) => [name, output(name)]));
}
