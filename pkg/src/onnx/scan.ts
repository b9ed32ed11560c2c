// A Scan, rewritten as a Loop whose body starts by taking a slice of each scanned input.
import { RlxError } from "../errors.js";
import type { Attribute, FileGraph, FileNode } from "./proto.js";

interface Rewritten {
  /** The nodes that find the trip count. */
  before: FileNode[];
  /** It keeps the name Scan, and the attributes that are not obeyed here, so that those are refused. */
  loop: FileNode;
  body: FileGraph;
}

const int = (value: number): Attribute => ({ kind: "int", value });

export function scanAsLoop(scan: FileNode, given: FileGraph, freshName: (name: string) => string): Rewritten {
  const attributes = new Map(scan.attributes);
  const take = (name: string): number[] => {
    const attribute = attributes.get(name);
    if (attribute?.kind !== "int" && attribute?.kind !== "ints") return [];
    attributes.delete(name);
    return [attribute.value].flat();
  };
  const [[count], axes, directions] = ["num_scan_inputs", "scan_input_axes", "scan_input_directions"].map(take);
  for (const name of ["scan_output_axes", "scan_output_directions"]) {
    if (take(name).some(Boolean)) attributes.set(name, scan.attributes.get(name)!);
  }
  // Before opset 9 its first input was a list of lengths, which the body does not take.
  if (scan.inputs.length === given.inputs.length + 1) throw new RlxError("unsupported", "Scan before opset 9");
  const states = scan.inputs.length - count;
  if (!(count > 0 && states >= 0) || scan.inputs.length !== given.inputs.length) {
    throw new RlxError("format", `a Scan cannot scan ${count} of ${scan.inputs.length} inputs with its body`);
  }

  const [before, slicing]: FileNode[][] = [[], []];
  const add = (nodes: FileNode[], op: string, inputs: string[], own = {}, output = freshName(op)) => {
    const guards = nodes === before ? scan.guards : [];
    nodes.push({ name: scan.name, op, inputs, outputs: [output], attributes: new Map(Object.entries(own)), guards });
    return output;
  };
  const constant = (nodes: FileNode[], value: number) => add(nodes, "Constant", [], { value_int: int(value) });
  const trips = add(before, "Gather", [add(before, "Shape", [scan.inputs[states]]), constant(before, axes[0] ?? 0)]);
  const [trip, condition] = [freshName("trip"), freshName("condition")];
  given.inputs.slice(states).forEach(({ name }, at) => {
    const index = directions[at] ? add(slicing, "Sub", [constant(slicing, -1), trip]) : trip;
    add(slicing, "Gather", [scan.inputs[states + at], index], { axis: int(axes[at] ?? 0) }, name);
  });
  const inputs = [{ name: trip }, { name: condition }, ...given.inputs.slice(0, states)];
  const outputs = [{ name: condition }, ...given.outputs];
  return {
    before,
    loop: { ...scan, attributes, inputs: [trips, "", ...scan.inputs.slice(0, states)] },
    body: { ...given, inputs, outputs, nodes: [...slicing, ...given.nodes] },
  };
}
