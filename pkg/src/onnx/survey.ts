// Traces a program with no device, to learn about it before it runs.
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import type { Blueprint } from "../generated/relaxed.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { checkShape } from "../tensor.js";
import type { Input, Program } from "./program.js";
import { translate, weightIn } from "./translate.js";

/** One example, as a picture if it has four axes. */
function usualSize(axis: number, rank: number): number {
  if (axis === 0) return 1;
  return rank === 4 ? (axis === 1 ? 3 : 224) : 32;
}

/** A plausible shape for an input, which is its real one if the file fixes every size. */
export const exampleShape = ({ shape = [] }: Input): number[] =>
  shape.map((size, axis) => (typeof size === "number" ? size : usualSize(axis, shape.length)));

export function standIn(trace: Trace, { name, type }: Input, shape: number[]): Value {
  return trace.value(trace.handle.input(Uint32Array.from(checkShape(shape, `the input "${name}"`)), type.integer));
}

/** The weights, and the work for an example of a plausible size. A graph that can never run is refused here. */
export function blueprintOf(program: Program): Blueprint {
  const inputs = program.inputs.filter(({ optional }) => !optional);
  const isGuess = inputs.some(({ shape }) => !shape?.every((size) => typeof size === "number"));
  const blueprint = new core.Blueprint();
  try {
    Trace.run(blueprint.survey(false), undefined, (trace) => {
      for (const [name, weight] of program.weights) weightIn(trace, name, weight);
      try {
        if (inputs.some(({ needed }) => needed)) return;
        translate(
          program,
          trace,
          new Map(inputs.map((input) => [input.name, standIn(trace, input, exampleShape(input))])),
        );
      } catch (error) {
        // Sizes that were guessed may be ones that the model does not take.
        if (!(isGuess && error instanceof RlxError && /shape|argument|limit/.test(error.code))) throw error;
      } finally {
        blueprint.learn(trace.handle, (inputs[0] && exampleShape(inputs[0])[0]) || 1);
      }
    });
    return blueprint;
  } catch (error) {
    blueprint.free();
    throw error;
  }
}
