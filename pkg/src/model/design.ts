// A model without its weights: the inputs that it takes, and its forward function. Tracing it with no device, which is
// called a survey, finds the weights that it needs and what it costs.
import { RlxError } from "../errors.js";
import type { DeclarationsHandle } from "../generated/relaxed.js";
import { type Store, withDeclarations } from "../graph/store.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Weight } from "../graph/weights.js";
import { isNamed, itemsOf, mapSome } from "../some.js";
import type { Named, Some, Tensor } from "../types.js";
import type { Port, Signature } from "./signature.js";

export interface Design {
  signature: Signature;
  /** Gets every input, in the signature's order and type. */
  forward(trace: Trace, inputs: Named<Value>, training: boolean): Some<Value>;
  /** Whether it is known to treat each example apart from the others. Otherwise its graph is examined. */
  keepsExamplesApart?: boolean;
  /** For a design with a loss of its own, which is no mean over the examples: that loss's tally. */
  tally?(loss: Value): Value;
  /** Brings a saved file up to date, if the design once had other weights. `state` is the optimizer's, for a checkpoint. */
  upgrade?(tensors: Named<Tensor>, state?: Weight[]): Named<Tensor>;
  /**
   * For an ONNX file whose inputs are not just the signature's: those inputs, the usual sizes of their axes, and the
   * batch size that an imported graph was written for.
   */
  exportedInputs?(): { ports: Port[]; sizes?: Named<number>; batch?: number };
  /** What an ONNX file calls an output that has no name. By default, "output". */
  outputName?: string;
}

/** The design's outputs, checked, for inputs of either type. */
export function forward(design: Design, trace: Trace, given: Named<Value>, training: boolean): Some<Value> {
  const typed = design.signature.ports.map(({ name, dtype }) => {
    const input = given[name];
    return [name, input.dtype === dtype ? input : input.cast(dtype)];
  });
  const outputs = design.forward(trace, Object.fromEntries(typed), training);
  if (isNamed(outputs) && itemsOf(outputs).length === 0) {
    throw new RlxError("argument", "the model's result must be a Value, or Values by name, and must not be a promise");
  }
  mapSome(outputs, (output: Value, name) =>
    trace.node(output, name === undefined ? "the model's result" : `the model's output "${name}"`),
  );
  return outputs;
}

export interface Survey {
  /** Arithmetic operations for each example. */
  work: number;
  /** Elements in the largest tensor, for each example. */
  largest: number;
  /** Elements in all the tensors that are made from weights alone, which `largest` leaves out. */
  hoisted: number;
  /** The shape of each output. */
  outputs: number[][];
  /** Whether each output is the examples' own results, one example after another. */
  keepsExamplesApart: boolean;
  /** A hash of the numbers in its graph, which must not change with the size of a piece. */
  literals: bigint;
  /** The models that it calls. */
  called: Store[];
}

export interface Trial {
  /** The shape of one example of each input. */
  examples: number[][];
  batch: number;
  training?: boolean;
}

/** Adds the weights that the design asks for to `declarations`, if there are any. */
export function survey(design: Design, trial: Trial, declarations?: DeclarationsHandle): Survey {
  if (!declarations) return withDeclarations((unused) => survey(design, trial, unused));
  const { examples, batch, training = false } = trial;
  return Trace.run(declarations.trace(training), undefined, (trace) => {
    const { ports } = design.signature;
    const inputs = ports.map(({ name, dtype }, at) => [name, trace.input([batch, ...examples[at]], dtype)]);
    const outputs = itemsOf(forward(design, trace, Object.fromEntries(inputs), training));
    const [work, largest, hoisted] = trace.handle.cost();
    return {
      work: work / batch,
      largest: Math.max(largest / batch, 1),
      hoisted,
      outputs: outputs.map(({ shape }) => shape),
      keepsExamplesApart:
        design.keepsExamplesApart ?? trace.handle.keeps_examples_apart(trace.nodes(outputs, "the outputs"), batch),
      literals: design.keepsExamplesApart ? 0n : trace.handle.hash_of_literals(),
      called: [...trace.called],
    };
  });
}

/** Whether other sizes might not give this error. */
export const isMisfit = (error: unknown): error is RlxError =>
  error instanceof RlxError && ["shape", "argument", "limit"].includes(error.code);
