// A graph as a Model's forward function, which takes any batch size even if the file fixes one.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { Graph } from "../graph/graph.js";
import { withDeclarations } from "../graph/store.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Design } from "../model/design.js";
import { Signature, quoted } from "../model/signature.js";
import { type Operand, Tracing, dtypeOf } from "./call.js";
import { BOOL } from "./elements.js";
import { Known, range } from "./known.js";
import { type Input, type Program, live } from "./program.js";
import { exampleShape, standIn } from "./survey.js";
import { type Interpose, Translation } from "./translate.js";

/** From the graph's inputs to the wanted outputs, both in order. */
type Forward = (inputs: Value[], interpose?: Interpose) => Value[];

/** Axes before `from` are not checked. */
export function checkInputShape({ name, shape: stated }: Input, shape: number[], from = 0): void {
  const fits = (size: number | string, axis: number) => axis < from || typeof size === "string" || size === shape[axis];
  if (!stated || (stated.length === shape.length && stated.every(fits))) return;
  throw new RlxError(
    "shape",
    `the input "${name}" has shape ${check.show(shape)}, but the model takes [${stated.join(", ")}]`,
  );
}

/**
 * Traces a graph that was exported for `fixed` examples on another number of them. The exporter wrote the batch size
 * into the graph's Reshape nodes, so it is replaced there. `watch` sees each step's results that depend on the inputs.
 */
function stretched(forward: Forward, given: Value[], fixed: number, watch?: (result: Operand) => void): Value[] {
  const [batch, varying] = [given[0].shape[0], new Set<Operand | undefined>(given)];
  return forward(given, ({ step, inputs }, build) => {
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
  });
}

/** Lends `use` a batch of plausible inputs, in a trace with no device. */
function withExamples<T>(inputs: Input[], batch: number, use: (examples: Value[]) => T): T {
  const examples = (trace: Trace) =>
    inputs.map((input) => standIn(trace, input, [batch, ...exampleShape(input).slice(1)]));
  return withDeclarations((unused) => Trace.run(unused.trace(false), undefined, (trace) => use(examples(trace))));
}

/** Whether the batch stays the first axis throughout. Two sizes are tried, since another axis may match one. */
function stretches(forward: Forward, inputs: Input[], fixed: number): boolean {
  let holds = true;
  try {
    for (const batch of [2 * fixed, 3 * fixed]) {
      withExamples(inputs, batch, (examples) =>
        stretched(forward, examples, fixed, ({ shape }) => (holds &&= shape[0] === batch)),
      );
    }
  } catch (error) {
    if (error instanceof RlxError) return false;
    throw error;
  }
  return holds;
}

/** Repeats the graph for each group of examples. The last group is filled up with zeros. */
function inGroups(forward: Forward, given: Value[], fixed: number, names: string[]): Value[] {
  const batch = given[0].shape[0];
  if (batch === fixed) return forward(given);
  const groups = Math.max(1, Math.ceil(batch / fixed));
  const filled = given.map((x) => x.pad(x.shape.map((_, axis) => [0, axis === 0 ? groups * fixed - batch : 0])));
  const results = range(groups).map((at) => forward(filled.map((x) => x.slice(0, at * fixed, (at + 1) * fixed))));
  return names.map((name, at) => {
    if (results[0][at].shape[0] !== fixed) {
      throw new RlxError(
        "shape",
        `the model takes batches of ${fixed}, and the first axis of "${name}" is not the batch`,
      );
    }
    return new Graph(Trace.current("asModel")).concat(results.map((group) => group[at])).slice(0, 0, batch);
  });
}

/** The batch size that the file fixes, if it does. */
function fixedBatchOf(inputs: Input[]): number | undefined {
  const refuse = (reason: string) => new RlxError("unsupported", `asModel needs a batch of examples, but ${reason}`);
  if (inputs.length === 0) throw refuse("the graph has no inputs");
  const odd = inputs.find(({ shape }) => shape?.length === 0);
  if (odd) throw refuse(`"${odd.name}" is a scalar`);
  const sizes = inputs.map(({ shape }) => (typeof shape?.[0] === "number" && shape[0]) || undefined);
  if (new Set(sizes).size === 1) return sizes[0];
  throw refuse(`the first axes of ${quoted(inputs.map(({ name }) => name))} differ`);
}

/** Refuses now what every batch would be refused for. A size that was guessed may be one that the graph does not take. */
function checkTraceable(forward: Forward, inputs: Input[], batch: number): void {
  try {
    withExamples(inputs, batch, forward);
  } catch (error) {
    if (!(error instanceof RlxError) || error.code === "unsupported") throw error;
  }
}

function signatureOf(inputs: Input[]): Signature {
  const ports = inputs.map(({ name, shape, type }) => {
    const example = shape?.slice(1);
    return {
      name,
      shape: example?.every((size) => typeof size === "number") ? example : undefined,
      dtype: dtypeOf(type),
    };
  });
  return ports.length > 1 ? new Signature(ports) : Signature.bare(ports[0].shape, ports[0].dtype);
}

/** `wanted` names one tensor, or several that are given by name. Any of the graph's will do. */
export function designOf(program: Program, wanted: string | string[]): Design {
  const { main } = program;
  const names = [wanted].flat();
  check.expect(names.length > 0, "outputs", "a list of at least one name", wanted);
  for (const name of names) {
    if (!name || !main.steps.some(({ outputs, guards }) => guards.length === 0 && outputs.includes(name))) {
      check.oneOf(name, "output", main.outputs);
    }
  }
  const inputs = program.inputs.filter(({ optional }) => !optional);
  const fixed = fixedBatchOf(inputs);
  const steps = live(main.steps, names);
  const plain: Forward = (given, interpose) => {
    const tracing = new Tracing(Trace.current("asModel"), program.opset);
    tracing.trains = true;
    const operands = new Map(inputs.map(({ name }, at) => [name, given[at]]));
    const translation = new Translation(program, tracing, operands, interpose).runAll(steps);
    return names.map((name) => translation.value(name));
  };
  checkTraceable(plain, inputs, fixed ?? 2);
  let forward = plain;
  if (fixed && stretches(plain, inputs, fixed)) forward = (given) => stretched(plain, given, fixed);
  else if (fixed) forward = (given) => inGroups(plain, given, fixed, names);

  const signature = signatureOf(inputs);
  return {
    signature,
    // A graph with a fixed batch size is repeated for each group of examples.
    keepsExamplesApart: fixed !== undefined || undefined,
    forward(_, named) {
      const given = inputs.map((input, at) => {
        const x = named[signature.ports[at].name];
        checkInputShape(input, x.shape, 1);
        return input.type === BOOL ? x.ne(0) : x;
      });
      const results = forward(given);
      return typeof wanted === "string" ? results[0] : Object.fromEntries(names.map((name, at) => [name, results[at]]));
    },
  };
}
