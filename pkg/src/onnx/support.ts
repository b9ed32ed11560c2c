// Decides at load whether a graph is well formed, and whether everything in it is supported.
import { show } from "../check.js";
import { RlxError } from "../errors.js";
import { sizeOf } from "../tensor.js";
import type { Facts } from "./call.js";
import { ELEMENTS, describeType, numbersOfTensor } from "./elements.js";
import { declarationOf } from "./operators/table.js";
import { allNodes, damaged, nameOf } from "./nesting.js";
import type { FileGraph, FileModel, FileNode, FileTensor } from "./proto.js";

/** The value of a Constant node, under the name of its output. */
function constantOf(node: FileNode): FileTensor | undefined {
  const [name, [attribute]] = [node.outputs[0], node.attributes.values()];
  if (node.attributes.size !== 1) damaged(node, "it must have exactly one value");
  if (attribute.kind === "tensor") return { ...attribute.value, name };
  if (
    attribute.kind === "string" ||
    attribute.kind === "strings" ||
    attribute.kind === "graph" ||
    attribute.kind === "other"
  )
    return undefined;
  const numbers = [attribute.value].flat();
  const shape = Array.isArray(attribute.value) ? [numbers.length] : [];
  if (attribute.kind.startsWith("int")) return { name, type: 7, shape, integers: numbers, bytes: new Uint8Array() };
  return { name, type: 1, shape, integers: [], bytes: new Uint8Array(Float32Array.from(numbers).buffer) };
}

/** The initialisers, and then the values of the Constant nodes. */
export const tensorsOf = ({ initializers, nodes }: FileGraph): FileTensor[] => [
  ...initializers,
  ...allNodes(nodes).flatMap((node) => (node.op === "Constant" && constantOf(node)) || []),
];

/** `defined` has the names of the tensors before it, and gains its own. */
function checkStructure({ nodes, inputs, initializers, outputs }: FileGraph, defined = new Set<string>()): void {
  for (const { name } of [...inputs, ...initializers]) defined.add(name);
  const twice = [inputs, initializers].some((list) => new Set(list.map(({ name }) => name)).size < list.length);
  if (twice || defined.has("")) throw new RlxError("format", "an input or initialiser has no name of its own");
  for (const node of nodes) {
    const { inputs: [least, most] = [1, 1], outputs: mostOutputs = 1, required = [] } = declarationOf(node.op)!;
    const needed = node.inputs.slice(0, most === Infinity ? most : least);
    if (needed.length < least || needed.includes("") || node.inputs.length > most) {
      damaged(node, `it cannot have the inputs ${JSON.stringify(node.inputs)}`);
    }
    if (!node.outputs.some(Boolean) || node.outputs.length > mostOutputs) {
      damaged(node, `it cannot have the outputs ${JSON.stringify(node.outputs)}`);
    }
    for (const name of required) if (!node.attributes.has(name)) damaged(node, `the attribute ${name} is missing`);
    for (const name of node.inputs) if (name && !defined.has(name)) damaged(node, `nothing before it gives "${name}"`);
    if (node.body) checkStructure(node.body, defined);
    for (const name of node.outputs.filter(Boolean)) {
      if (defined.has(name)) damaged(node, `"${name}" is given twice`);
      defined.add(name);
    }
  }
  const absent = outputs.find(({ name }) => !defined.has(name));
  if (absent) throw new RlxError("format", `nothing gives the output "${absent.name}"`);
  if (outputs.length === 0) throw new RlxError("format", "the graph has no outputs");
}

function factsOf(graph: FileGraph, tensors: FileTensor[]): Facts {
  const stored = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  const used = new Set([
    ...allNodes(graph.nodes).flatMap(({ inputs, body }) => [
      ...inputs,
      ...(body?.outputs.map(({ name }) => name) ?? []),
    ]),
    ...graph.outputs.map(({ name }) => name),
  ]);
  return {
    rank: (name) => (stored.get(name) ?? graph.inputs.find((input) => input.name === name))?.shape?.length,
    scalar(name) {
      const tensor = stored.get(name);
      const readable = tensor && ELEMENTS[tensor.type] && !tensor.external && sizeOf(tensor.shape) === 1;
      return readable ? numbersOfTensor(tensor)[0] : undefined;
    },
    isUsed: (name) => name !== "" && used.has(name),
  };
}

const ofType = (type: number) => (ELEMENTS[type] ? [] : [`the element type ${describeType(type)}`]);

/** What a node asks for that is not supported. */
function* lacking(node: FileNode, opset: number, facts: Facts): Generator<string> {
  const { op } = node;
  const declaration = declarationOf(op);
  if (op.startsWith("ai.onnx.ml.")) {
    return yield `the operator ${op} (Rlx runs neural networks, and none of the classical models of ai.onnx.ml)`;
  }
  if (!declaration) return yield `the operator ${op}`;
  const { since = 1, attributes = {}, refuse } = declaration;
  if (opset < since) yield `${op} before opset ${since}`;
  for (const [name, { kind, value }] of node.attributes) {
    const allowed = Object.hasOwn(attributes, name) ? attributes[name] : undefined;
    if (!allowed) yield `${op} with the attribute ${name}`;
    else if (Array.isArray(allowed)) {
      if (!allowed.includes(value as string)) yield `${op} with ${name} ${show(value)}`;
    } else if (kind !== allowed) yield `${op} with ${name} of the kind ${kind}, not ${allowed}`;
    else if (kind === "tensor" && op !== "Constant") yield* ofType(value.type);
    else if (name === "to") yield* ofType(value as number).map((type) => `${op} to ${type}`);
  }
  const refused = refuse?.(node, facts);
  if (refused) yield `${op} with ${refused}`;
}

/** Throws one error that lists all that the model needs and that is not supported. */
export function checkSupport(graph: FileModel, tensors: FileTensor[]): void {
  const places = new Map<string, { first: string; count: number }>();
  const note = (what: string, first: string) => {
    if (places.has(what)) places.get(what)!.count += 1;
    else places.set(what, { first, count: 1 });
  };
  const facts = factsOf(graph, tensors);
  for (const node of allNodes(graph.nodes)) {
    for (const what of lacking(node, graph.opset, facts)) note(what, nameOf(node));
  }
  for (const { name, type } of tensors) for (const what of ofType(type)) note(what, `the tensor "${name}"`);
  for (const { name, type } of graph.inputs) {
    for (const what of type === undefined ? ["an input that is no tensor"] : ofType(type))
      note(what, `the input "${name}"`);
  }
  if (graph.hasSparse) note("sparse initialisers", "the graph");
  if (places.size === 0) return checkStructure(graph);
  const lines = [...places].map(
    ([what, { first, count }]) => `- ${what}: ${first}${count > 1 ? ` and ${count - 1} more` : ""}`,
  );
  throw new RlxError("unsupported", ["the model needs what Rlx does not support:", ...lines].join("\n"));
}
