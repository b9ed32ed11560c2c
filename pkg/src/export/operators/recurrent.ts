// torch.nn's LSTM and GRU as ONNX's, which have one node for each layer, take time first, and order their gates otherwise.
import type { AttributesOf } from "../../graph/trace.js";
import { sizeOf } from "../../tensor.js";
import { range } from "../axes.js";
import type { Builder, Node, Wire } from "../builder.js";
import type { Owner } from "../weights.js";
import type { Operand } from "./table.js";

interface Cell {
  op: string;
  /** For each of ONNX's gates, its place among PyTorch's. */
  gates: number[];
  states: number;
  attributes: Node["attributes"];
}

export const LSTM: Cell = { op: "LSTM", gates: [0, 3, 1, 2], states: 2, attributes: {} };
export const GRU: Cell = { op: "GRU", gates: [1, 0, 2], states: 1, attributes: { linear_before_reset: 1 } };

/** One initialiser with these weights end to end for each direction, each with its gates in ONNX's order. */
function joined(b: Builder, { gates }: Cell, owner: Owner, title: string, directions: string[][]): Wire {
  const [rows, ...rest] = owner.store.weights.find(directions[0][0])!.shape;
  const shape = [directions.length, directions[0].length * rows, ...rest];
  const values = (read: (name: string) => Float32Array) => {
    const all = new Float32Array(sizeOf(shape));
    let filled = 0;
    for (const weight of directions.flat().map(read)) {
      const size = weight.length / gates.length;
      for (const gate of gates) {
        all.set(weight.subarray(gate * size, (gate + 1) * size), filled);
        filled += size;
      }
    }
    return all;
  };
  return b.weight({ title: owner.prefix + title, owner, shape, values });
}

/** The last layer's outputs, and then each part of the final state. */
export function recurrent(
  b: Builder,
  cell: Cell,
  [x, lengths, ...firstStates]: (Operand | undefined)[],
  { name, hidden, layers, bidirectional }: AttributesOf<"nn_lstm">,
  owner: Owner,
): Wire[] {
  const suffixes = bidirectional ? ["", "_reverse"] : [""];
  const attributes = {
    ...cell.attributes,
    hidden_size: hidden,
    direction: bidirectional ? "bidirectional" : "forward",
  };
  const steps = lengths && b.cast(lengths, "int32");
  const finals: Wire[][] = [];
  let sequence = b.add("Transpose", [b.float(x!)], { perm: [1, 0, 2] });
  for (const layer of range(layers)) {
    const weight = (title: string, parts: string[]) => {
      const directions = suffixes.map((suffix) => parts.map((part) => `${name}.${part}_l${layer}${suffix}`));
      return joined(b, cell, owner, `${name}.${title}_l${layer}`, directions);
    };
    const weights = [weight("W", ["weight_ih"]), weight("R", ["weight_hh"]), weight("B", ["bias_ih", "bias_hh"])];
    const [from, to] = [layer * suffixes.length, (layer + 1) * suffixes.length];
    const first = firstStates.map((state) => state && b.slice(b.float(state), [0], [from], [to]));
    const types = Array(1 + cell.states).fill("float");
    const [outputs, ...last] = b.several(cell.op, [sequence, ...weights, steps, ...first], attributes, types);
    finals.push(last);
    const sideBySide = b.add("Transpose", [outputs], { perm: [0, 2, 1, 3] });
    sequence = b.add("Reshape", [sideBySide, b.integers([0, 0, suffixes.length * hidden])]);
  }
  const stacked = (part: number) =>
    b.add(
      "Concat",
      finals.map((states) => states[part]),
      { axis: 0 },
    );
  return [b.add("Transpose", [sequence], { perm: [1, 0, 2] }), ...range(cell.states).map(stacked)];
}
