// Traces a program with no device, to learn about it before it runs.
import type { DeclarationsHandle } from "../generated/relaxed.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { isMisfit } from "../model/design.js";
import { checkShape } from "../tensor.js";
import { Tracing, dtypeOf } from "./call.js";
import type { Input, Program } from "./program.js";
import { stagesOf } from "./stages.js";
import { declareWeight } from "./storage.js";
import { Translation } from "./translate.js";

/** One example, as a picture if it has four axes. */
function usualSize(axis: number, rank: number): number {
  if (axis === 0) return 1;
  return rank === 4 ? (axis === 1 ? 3 : 224) : 32;
}

/** A plausible shape for an input, which is its real one if the file fixes every size. */
export const exampleShape = ({ shape = [] }: Input): number[] =>
  shape.map((size, axis) => (typeof size === "number" ? size : usualSize(axis, shape.length)));

export function standIn(trace: Trace, { name, type }: Input, shape: number[]): Value {
  return trace.input(checkShape(shape, `the input "${name}"`), dtypeOf(type));
}

/**
 * Declares the weights, and gives the work of the first stage for an example of a plausible size. A graph that can never
 * run is refused.
 */
export function declare(program: Program, declarations: DeclarationsHandle): number {
  const inputs = program.inputs.filter(({ optional }) => !optional);
  const isGuess = inputs.some(({ shape }) => !shape?.every((size) => typeof size === "number"));
  return Trace.run(declarations.trace(false), undefined, (trace) => {
    for (const [name, weight] of program.weights) if (!weight.form) declareWeight(trace, name, weight);
    const [{ steps, gives }] = stagesOf(program.main, program);
    if (inputs.some(({ needed }) => needed) || steps.some(({ host }) => host === "always")) return 0;
    try {
      const standIns = new Map(inputs.map((input) => [input.name, standIn(trace, input, exampleShape(input))]));
      const translation = new Translation(program, new Tracing(trace, program.opset), standIns).runAll(steps);
      for (const name of program.main.outputs) if (gives.has(name) && translation.has(name)) translation.value(name);
    } catch (error) {
      // Sizes that were guessed may be ones that the model does not take.
      if (!(isGuess && isMisfit(error))) throw error;
    }
    const [work] = trace.handle.cost();
    return work / ((inputs[0] && exampleShape(inputs[0])[0]) || 1);
  });
}
