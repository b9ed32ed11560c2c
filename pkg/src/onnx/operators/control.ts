// If, Loop and Scan, as nesting.ts leaves them. loops.ts runs a Loop.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import { sameShape } from "../../tensor.js";
import { type Call, type Operand, type Operator, type Step, expectShape } from "../call.js";
import { Known } from "../known.js";

export function onlyElement({ data, shape }: Known, name: string): number {
  expectShape(data.length === 1, `${name} must have one element, but has shape ${show(shape)}`);
  return data[0];
}

export const isTrue = (condition: Known): boolean => onlyElement(condition, "the condition") !== 0;

/** An If's inputs, without those of a branch that is known not to be taken. */
export function chosenInputs({ inputs, outputs }: Step, condition: Operand): string[] {
  if (!(condition instanceof Known)) return inputs;
  return inputs.map((name, at) => (at === 0 || at <= outputs.length === isTrue(condition) ? name : ""));
}

function choose(call: Call): Operand[] {
  const count = call.step.outputs.length;
  return call.step.outputs.map((_, at) => {
    const [a, b] = [call.inputs[1 + at], call.inputs[1 + count + at]];
    if (!a || !b) return (a ?? b)!;
    if (!sameShape(a.shape, b.shape)) {
      const shapes = `its branches give ${show(a.shape)} and ${show(b.shape)}`;
      throw new RlxError(
        "unsupported",
        `its condition depends on the data and ${shapes}, so only \`run\` can compute it`,
      );
    }
    return call.g.where(call.value(0).reshape([]), call.tracing.value(a), call.tracing.value(b));
  });
}

/** Its inputs are checked, and its types found, with its body. */
const LOOP: Operator = { inputs: [0, Number.MAX_SAFE_INTEGER], outputs: Infinity, build: () => [] };

export const CONTROL: Record<string, Operator> = {
  If: {
    inputs: [3, Infinity],
    outputs: Infinity,
    known: [0],
    folds: true,
    types: (inputs, { outputs }) => inputs.slice(1, 1 + outputs.length),
    build: choose,
  },
  Loop: LOOP,
  Scan: LOOP,
};
