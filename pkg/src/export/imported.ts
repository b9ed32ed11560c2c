// What an imported graph needs in order to be exported again. The importer breaks an LSTM or a BatchNormalization into
// small operations, so while a recorder listens, such a node is noted as it was and its parts are not.
import type { Value } from "../graph/value.js";
import type { Design } from "../model/design.js";
import { type Call, type Operand, type Step, dtypeOf } from "../onnx/call.js";
import { designOf } from "../onnx/design.js";
import { Known } from "../onnx/known.js";
import { OPERATORS } from "../onnx/operators/table.js";
import type { Program } from "../onnx/program.js";
import type { Attribute, Node } from "./builder.js";

/** The operators that are kept, each with the first opset in which it means what it does in the one that is written. */
// prettier-ignore
const KEPT = new Map(Object.entries({
  BatchNormalization: 9, Conv: 1, DepthToSpace: 1, Gather: 1, Gemm: 7, GlobalAveragePool: 1, GRU: 7, HardSigmoid: 6,
  HardSwish: 14, InstanceNormalization: 6, LayerNormalization: 17, LRN: 1, LSTM: 7, Pad: 11, PRelu: 7, Resize: 13,
  RNN: 7, SpaceToDepth: 1,
}));

function attributesOf({ attributes, operator }: Step): Node["attributes"] {
  const typed = [...attributes].map(([name, value]): [string, Attribute] => {
    const kind = operator.attributes?.[name];
    if (kind === "float") return [name, { float: value as number }];
    if (kind === "floats") return [name, { floats: value as number[] }];
    return [name, kind === "strings" ? { strings: value as string[] } : (value as Attribute)];
  });
  return Object.fromEntries(typed);
}

function isKept({ step, inputs: [x], tracing, dtype }: Call, original: Step): boolean {
  // A pattern of several nodes has the name of its last, and an operator of its own.
  const isOwn = original.operator === OPERATORS.get(step.op) && tracing.opset >= (KEPT.get(step.op) ?? Infinity);
  // onnxruntime's recurrent operators take time first only.
  return isOwn && !(x instanceof Known) && x!.dtype === "f32" && dtype === "f32" && !step.attributes.get("layout");
}

function listening(step: Step): Step {
  const build = (call: Call): Operand | Operand[] => {
    const { tracing } = call;
    const { recorder } = tracing.trace;
    // Otherwise the host would compute a tensor at small sizes, and the graph at large ones.
    if (recorder) tracing.mostFolded = 0;
    if (!recorder || !isKept(call, step)) return step.operator.build(call);
    const isAbsent = (input?: Operand) => !input || (step.op === "Resize" && input.shape.includes(0));
    const inputs = call.inputs.map((input, at) => (isAbsent(input) ? undefined : call.value(at)));
    const node = { op: step.op, attributes: attributesOf(step), outputs: step.outputs.length };
    return recorder.keep(tracing.trace, node, inputs, () => [step.operator.build(call)].flat() as Value[]);
  };
  return { ...step, operator: { ...step.operator, build } };
}

/** The importer's design, with the file's own names for its inputs, its open axes and its output. */
export function exportableDesign(program: Program, wanted: string | string[]): Design {
  const steps = program.main.steps.map(listening);
  const inputs = program.inputs.filter(({ optional }) => !optional);
  const ports = inputs.map(({ name, shape, type }) => ({
    name,
    dtype: dtypeOf(type),
    shape: shape?.map((size, axis) => (size === "?" || size === "" ? `${name}_${axis}` : size)).slice(1),
  }));
  const stated = inputs[0]?.shape?.[0];
  const batch = typeof stated === "number" ? stated : undefined;
  return {
    ...designOf({ ...program, main: { ...program.main, steps } }, wanted),
    exportedInputs: () => ({ ports, batch }),
    outputName: typeof wanted === "string" ? wanted : undefined,
  };
}
