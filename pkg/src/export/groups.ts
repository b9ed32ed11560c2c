// Opens the batch axis of a graph that works for one batch size only, by running it in a Loop over groups of that many
// examples. The last group is filled up with zeros, as it is when the model runs here.
import type { Builder, Node, Wire } from "./builder.js";
import type { Draft } from "./draft.js";
import type { FilePort } from "./proto.js";

function filledUp(b: Builder, input: FilePort, missing: Wire): Wire {
  const zeros = (count: number) => b.integers(Array(count).fill(0));
  const rank = input.shape.length;
  const parts = [zeros(rank), missing, ...(rank > 1 ? [zeros(rank - 1)] : [])];
  return b.add("Pad", [input, b.add("Concat", parts, { axis: 0 })]);
}

/** The Loop's body: `nodes`, on one group of each of `whole`, which stand for `inputs`. */
function bodyOf({ builder: b, outputs }: Draft, nodes: Node[], inputs: FilePort[], whole: Wire[], size: number) {
  const outer = b.nodes.splice(0);
  const iteration: Wire = { name: b.claim("group"), type: "int64" };
  const goesOn: Wire = { name: b.claim("goes_on"), type: "bool" };
  const start = b.add("Mul", [b.reshape(iteration, [1]), b.integers([size])]);
  const end = b.add("Add", [start, b.integers([size])]);
  const names = new Map(
    inputs.map(({ name }, at) => [name, b.add("Slice", [whole[at], start, end, b.integers([0])]).name]),
  );
  const results = Object.entries(outputs).map(([name, { type }]) => {
    names.set(name, b.claim(`${name}_of_group`));
    return { name: names.get(name)!, type };
  });
  const renamed = (list: string[]) => list.map((name) => names.get(name) ?? name);
  const stillGoesOn = b.add("Identity", [goesOn]);
  const own = nodes.map((node) => ({ ...node, inputs: renamed(node.inputs), outputs: renamed(node.outputs) }));
  const body = {
    nodes: [...b.nodes, ...own],
    inputs: [iteration, goesOn].map((wire) => ({ ...wire, shape: [] })),
    outputs: [{ ...stillGoesOn, shape: [] }, ...results],
  };
  b.nodes = outer;
  return body;
}

/** Rewrites a draft whose inputs and outputs all have `size` examples, so that it takes any number. */
export function inGroups(draft: Draft, inputs: FilePort[], size: number): void {
  const { builder: b, outputs } = draft;
  const nodes = b.nodes.splice(0);
  const batch = b.add("Shape", [inputs[0]], { end: 1 }, "int64");
  const groups = b.add("Div", [b.add("Add", [batch, b.integers([size - 1])]), b.integers([size])]);
  const missing = () => b.add("Sub", [b.add("Mul", [groups, b.integers([size])]), batch]);
  const whole = inputs.map((input) => (size > 1 ? filledUp(b, input, missing()) : input));
  const count = b.reshape(groups, []);
  const body = bodyOf(draft, nodes, inputs, whole, size);
  const types = Object.values(outputs).map(({ type }) => type);
  const stacks = b.several("Loop", [count, b.constant([1], [], "bool")], { body: { graph: body } }, types);
  Object.keys(outputs).forEach((name, at) => {
    const shape = b.add("Concat", [b.integers([-1]), b.add("Shape", [stacks[at]], { start: 2 }, "int64")], { axis: 0 });
    const joined = b.add("Reshape", [stacks[at], shape]);
    const kept = b.add("Slice", [joined, b.integers([0]), batch, b.integers([0])]);
    b.nodes.push({ op: "Identity", inputs: [kept.name], outputs: [name], attributes: {}, operation: "" });
  });
}
