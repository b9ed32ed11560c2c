// The forward function of a Model, which takes any batch size even if the file fixes one.
import { RlxError } from "../errors.js";
import { Graph } from "../graph/graph.js";
import { withDeclarations } from "../graph/store.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Operand } from "./call.js";
import { Known, range } from "./known.js";
import type { Input, Program } from "./program.js";
import { exampleShape, standIn } from "./survey.js";
import { type Interpose, translate } from "./translate.js";

/**
 * Traces a graph that was exported for `fixed` examples on another number of them. The exporter wrote the batch size
 * into the graph's Reshape nodes, so it is replaced there. `watch` sees each step's results that depend on `x`.
 */
function stretched(program: Program, input: Input, x: Value, fixed: number, watch?: (result: Operand) => void) {
  const [batch, varying] = [x.shape[0], new Set<Operand | undefined>([x])];
  const interpose: Interpose = ({ step, inputs }, build) => {
    const [data, shape] = inputs;
    if (step.op === "Reshape" && varying.has(data) && shape instanceof Known && shape.data[0] === fixed) {
      inputs[1] = Known.of(shape.data.with(0, batch));
    }
    const results = build();
    if (!inputs.some((operand) => varying.has(operand))) return results;
    for (const result of results.filter((operand) => !(operand instanceof Known))) {
      varying.add(result);
      watch?.(result);
    }
    return results;
  };
  return translate(program, Trace.current("asModel"), new Map([[input.name, x]]), interpose);
}

/** Whether the batch stays the first axis throughout. Two sizes are tried, since another axis may match one. */
function stretches(program: Program, input: Input, fixed: number): boolean {
  const holdsAt = (batch: number, trace: Trace) => {
    let holds = true;
    const x = standIn(trace, input, exampleShape(input).with(0, batch));
    stretched(program, input, x, fixed, ({ shape }) => (holds &&= shape[0] === batch));
    return holds;
  };
  try {
    return withDeclarations((unused) =>
      [2 * fixed, 3 * fixed].every((batch) =>
        Trace.run(unused.trace(false), undefined, (trace) => holdsAt(batch, trace)),
      ),
    );
  } catch (error) {
    if (error instanceof RlxError) return false;
    throw error;
  }
}

export function forwardOf(program: Program, input: Input, output: string): (x: Value) => Value {
  const fixed = input.shape?.[0];
  const plain = (x: Value) => translate(program, Trace.current("asModel"), new Map([[input.name, x]])).get(output)!;
  if (typeof fixed !== "number" || fixed === 0) return plain;
  if (stretches(program, input, fixed)) return (x) => stretched(program, input, x, fixed).get(output)!;

  // Otherwise the graph is repeated for each group of examples, and the last group is filled up with zeros.
  return (x) => {
    const batch = x.shape[0];
    if (batch === fixed) return plain(x);
    const groups = Math.max(1, Math.ceil(batch / fixed));
    const filled = x.pad(x.shape.map((_, axis) => [0, axis === 0 ? groups * fixed - batch : 0]));
    const results = range(groups).map((at) => plain(filled.slice(0, at * fixed, (at + 1) * fixed)));
    if (results[0].shape[0] !== fixed) {
      throw new RlxError(
        "shape",
        `the model takes batches of ${fixed}, and the first axis of "${output}" is not the batch`,
      );
    }
    return new Graph(Trace.current("asModel")).concat(results).slice(0, 0, batch);
  };
}
