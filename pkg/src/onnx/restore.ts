// Gives a graph back the weights that an exporter or a quantiser has put out of training's reach.
import { bytesOf, sizeOf } from "../tensor.js";
import { ELEMENTS, FLOAT, INT32, numbersOfTensor } from "./elements.js";
import { allNodes } from "./nesting.js";
import type { FileGraph, FileTensor } from "./proto.js";

function readersOf({ nodes }: FileGraph): Map<string, number> {
  const readers = new Map<string, number>();
  for (const name of allNodes(nodes).flatMap(({ inputs }) => inputs)) readers.set(name, (readers.get(name) ?? 0) + 1);
  return readers;
}

/**
 * PyTorch's exporter keeps one of several equal weights, and gives it their names with Identity nodes. Each becomes an
 * initialiser again, so that they train apart. Gives each one's original.
 */
export function separateCopies(graph: FileGraph): Map<string, string> {
  const stored = new Map(graph.initializers.map((tensor) => [tensor.name, tensor]));
  const readers = readersOf(graph);
  const copies = new Map<string, string>();
  graph.nodes = graph.nodes.filter(({ op, inputs: [original], outputs: [name], guards }) => {
    const tensor = stored.get(original);
    if (op !== "Identity" || guards?.length || !tensor || readers.get(original) === 1) return true;
    if (ELEMENTS[tensor.type]!.integer || graph.inputs.some((input) => input.name === original)) return true;
    copies.set(name, original);
    return false;
  });
  return copies;
}

/** A QDQ file's biases are int32, with a scale. Each becomes the floats that it stands for, under its own name. */
export function restoreBiases(graph: FileGraph, tensors: Map<string, FileTensor>): void {
  const readers = readersOf(graph);
  const ends = new Set([...graph.inputs, ...graph.outputs].map(({ name }) => name));
  for (const node of graph.nodes) {
    if (
      !node.op.endsWith("DequantizeLinear") ||
      node.inputs.some((name) => name && (!tensors.has(name) || ends.has(name)))
    )
      continue;
    const [bias, scale, zero] = node.inputs.map((name) => tensors.get(name)!);
    const isBias = ELEMENTS[bias.type] === INT32 && bias.shape.length === 1 && readers.get(bias.name) === 1;
    if (!isBias || ELEMENTS[scale.type] !== FLOAT || ![1, bias.shape[0]].includes(sizeOf(scale.shape))) continue;
    if (zero && numbersOfTensor(zero).some(Boolean)) continue;
    const scales = numbersOfTensor(scale);
    const data = Float32Array.from(numbersOfTensor(bias), (code, at) => Math.fround(code) * scales[at % scales.length]);
    tensors.set(bias.name, { ...bias, type: scale.type, integers: [], bytes: bytesOf({ data, shape: bias.shape }) });
    Object.assign(node, { op: "Identity", inputs: [bias.name], attributes: new Map() });
  }
}
