// Traces a model at one set of sizes, and writes that trace as an ONNX graph.
import { RlxError } from "../errors.js";
import type { Store } from "../graph/store.js";
import { type Row, Trace } from "../graph/trace.js";
import { type Design, forward } from "../model/design.js";
import { isNamed, mapNamed } from "../some.js";
import type { Named } from "../types.js";
import { Builder, type Element, elementOf } from "./builder.js";
import { kept } from "./operators/layers.js";
import { type Operand, TRANSLATIONS, type Translation } from "./operators/table.js";
import { Recorder, type Step, type Traced } from "./recorder.js";
import { refusal } from "./refusal.js";

/** The size of each open axis. The batch axis is the first. */
export type Sizes = number[];

export interface Recording {
  recorder: Recorder;
  inputs: Named<Traced>;
  outputs: Named<Traced>;
}

export interface Draft {
  builder: Builder;
  outputs: Named<{ shape: number[]; type: Element }>;
}

/** `shapes` has one for each of the design's inputs. Fails if the model does not take them. */
export function record(store: Store, design: Design, shapes: number[][]): Recording {
  return Trace.run(store.handle.trace(), store, (trace) => {
    const recorder = new Recorder(store);
    trace.recorder = recorder;
    const { ports } = design.signature;
    const values = Object.fromEntries(ports.map(({ name, dtype }, at) => [name, trace.input(shapes[at], dtype)]));
    const inputs = mapNamed(values, (value) => recorder.note(value));
    const results = forward(design, trace, values, false);
    let bareName = design.outputName ?? "output";
    while (Object.hasOwn(inputs, bareName)) bareName += "_";
    const named = isNamed(results) ? results : { [bareName]: results };
    return { recorder, inputs, outputs: mapNamed(named, (value) => recorder.tracedOf(value)) };
  });
}

/** The steps that the outputs depend on. */
function liveSteps({ recorder, outputs }: Recording): Step[] {
  const wanted = new Set<Traced | undefined>(Object.values(outputs));
  const isLive = ({ inputs, results }: Step) => {
    if (!results.some((result) => wanted.has(result))) return false;
    for (const input of inputs) wanted.add(input);
    return true;
  };
  return recorder.steps.toReversed().filter(isLive).reverse();
}

function checkNames({ inputs, outputs }: Recording): string[] {
  const names = [...Object.keys(inputs), ...Object.keys(outputs)];
  const shared = Object.keys(outputs).find((name) => Object.hasOwn(inputs, name));
  if (names.includes("")) throw refusal("an input or an output with an empty name");
  if (shared === undefined) return names;
  throw new RlxError("unsupported", `exportOnnx: an input and an output are both "${shared}", which ONNX forbids`);
}

export function draftOf(recording: Recording): Draft {
  const { recorder, inputs, outputs } = recording;
  const builder = new Builder(checkNames(recording));
  const formOf = ({ shape, dtype }: Traced) => ({ shape, type: elementOf(dtype) });
  const operands = new Map<Traced, Operand>();
  for (const [name, input] of Object.entries(inputs)) operands.set(input, { name, ...formOf(input), isGiven: true });

  const steps = liveSteps(recording);
  const readers = new Map(steps.flatMap(({ inputs, operation }) => inputs.map((input) => [input, operation] as const)));
  /** An error says where a constant is used, which is all that tells one from another. */
  const titleOf = (constant: Traced) =>
    readers.has(constant) ? `a constant of ${readers.get(constant)}` : "a constant";

  const operandOf = (traced: Traced): Operand => {
    if (recorder.refused.has(traced)) throw refusal(recorder.refused.get(traced)!);
    if (!operands.has(traced)) {
      const { data, shape } = recorder.constants.get(traced)!;
      builder.operation = titleOf(traced);
      operands.set(traced, { ...builder.constant(data, shape, formOf(traced).type), shape, isGiven: true });
    }
    return operands.get(traced)!;
  };

  for (const step of steps) {
    const translate = (typeof step.row === "string" ? TRANSLATIONS[step.row] : kept(step.row)) as
      Translation<Row> | undefined;
    if (!translate) throw refusal(step.operation);
    const given = step.inputs.map((input) => input && operandOf(input));
    const results = step.results.map(formOf);
    builder.operation = step.operation === "full" ? titleOf(step.results[0]) : step.operation;
    const context = { results, result: results[0], owner: step.owner };
    [translate(builder, given as never, step.attributes as never, context)].flat().forEach((wire, at) => {
      const { shape, type } = results[at];
      operands.set(step.results[at], { name: builder.cast(wire, type).name, type, shape, isGiven: false });
    });
  }
  for (const [name, output] of Object.entries(outputs)) {
    const inputs = [operandOf(output).name];
    builder.nodes.push({ op: "Identity", inputs, outputs: [name], attributes: {}, operation: `the output "${name}"` });
  }
  builder.keepOnly(Object.keys(outputs));
  return { builder, outputs: mapNamed(outputs, formOf) };
}
