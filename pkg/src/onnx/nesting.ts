// Puts a graph's nodes in order, and takes the branches of each If out of their subgraphs.
//
// A branch's nodes become ordinary ones with a guard, and the If is left to choose between their results. So whatever is
// done to a graph is done to its branches too. A Loop keeps its body. Afterwards every tensor has a name of its own, and
// all the initialisers are the outermost graph's. A call of one of the file's own functions is replaced by its nodes.
import { RlxError } from "../errors.js";
import { declarationOf } from "./operators/table.js";
import type { Attribute, FileFunction, FileGraph, FileModel, FileNode, FilePort, FileTensor, Guard } from "./proto.js";
import { scanAsLoop } from "./scan.js";

const MOST_DEPTH = 64;
/** Functions that call each other can stand for far more nodes than a file holds. */
const MOST_INLINED = 1 << 18;

/** Many exporters leave nodes without names. */
export const nameOf = ({ name, outputs }: FileNode): string =>
  name ? `node "${name}"` : `the node that gives "${outputs[0] ?? ""}"`;

export function damaged(node: FileNode, fault: string): never {
  throw new RlxError("format", `${node.op}, ${nameOf(node)}: ${fault}`);
}

/** With those of the Loops' bodies. */
export const allNodes = (nodes: FileNode[]): FileNode[] =>
  nodes.flatMap((node) => (node.body ? [...allNodes(node.body.nodes), node] : node));

const namesOf = (ports: { name: string }[]) => ports.map(({ name }) => name);

const namesDefinedBy = ({ inputs, initializers, nodes }: FileGraph) =>
  [...namesOf(inputs), ...namesOf(initializers), ...nodes.flatMap(({ outputs }) => outputs)].filter(Boolean);

const readsOf = ({ inputs, guards = [] }: FileNode) => [...inputs, ...namesOf(guards)];

/** Each node after those that it reads, and otherwise in the file's order. */
function sorted(nodes: FileNode[]): FileNode[] {
  const producers = new Map(nodes.flatMap((node) => node.outputs.filter(Boolean).map((name) => [name, node] as const)));
  const done = new Set<FileNode>();
  const started = new Set<FileNode>();
  const stack = nodes.toReversed();
  for (let node; (node = stack.at(-1));) {
    const waiting = readsOf(node)
      .flatMap((name) => producers.get(name) ?? [])
      .filter((producer) => !done.has(producer));
    if (waiting.length === 0) done.add(stack.pop()!);
    else if (started.has(node)) damaged(node, "it depends on its own result");
    started.add(node);
    for (const producer of waiting) stack.push(producer);
  }
  return [...done];
}

const keyOf = ({ op, overload = "" }: FileNode) => `${op}:${overload}`;

/** A function's nodes, with the caller's attributes in place of the references to them. */
function withAttributes(nodes: FileNode[], given: Map<string, Attribute>): FileNode[] {
  return nodes.map((node) => {
    const attributes = new Map<string, Attribute>();
    for (const [name, own] of node.attributes) {
      if (own.kind === "graph") {
        attributes.set(name, { ...own, value: { ...own.value, nodes: withAttributes(own.value.nodes, given) } });
      } else if (own.kind !== "other" || !own.refersTo) attributes.set(name, own);
      else if (given.has(own.refersTo)) attributes.set(name, given.get(own.refersTo)!);
    }
    return { ...node, attributes };
  });
}

/** From a name in the file to that tensor's own, as one subgraph sees it. */
type Scope = (name: string) => string;

class Flattening {
  readonly initializers: FileTensor[];
  hasSparse: boolean;
  readonly #outermost: Set<string>;
  readonly #taken: Set<string>;
  readonly #functions: Map<string, FileFunction>;
  #depth = 0;
  #inlined = 0;

  constructor(graph: FileModel) {
    this.#functions = new Map(graph.functions.map((definition) => [keyOf(definition), definition]));
    this.initializers = [...graph.initializers];
    this.hasSparse = graph.hasSparse;
    this.#outermost = new Set(["", ...namesDefinedBy(graph)]);
    this.#taken = new Set([...this.#outermost, ...namesOf(graph.outputs)]);
  }

  /** The outermost graph's. A name that it lacks must not come to mean some subgraph's tensor. */
  readonly scope: Scope = (name) => (this.#outermost.has(name) ? name : this.#freshName(name));

  nodes(nodes: FileNode[], scope: Scope, guards: Guard[]): FileNode[] {
    return nodes.flatMap((given) => {
      const node = { ...given, inputs: given.inputs.map(scope), outputs: given.outputs.map(scope), guards };
      if (node.op === "If") return this.#branches(node, scope);
      if (node.op === "Loop") return this.#loop(node, this.#subgraph(node, "body", scope, []));
      if (node.op === "Scan") return this.#scan(node, this.#subgraph(node, "body", scope, []));
      const definition = !declarationOf(node.op) && this.#functions.get(keyOf(node));
      return definition ? this.#inline(node, definition) : node;
    });
  }

  #nested(nodes: FileNode[], scope: Scope, guards: Guard[]): FileNode[] {
    if (this.#depth === MOST_DEPTH) {
      throw new RlxError("limit", `subgraphs or functions are nested more than ${MOST_DEPTH} deep`);
    }
    this.#depth += 1;
    const flat = this.nodes(nodes, scope, guards);
    this.#depth -= 1;
    return flat;
  }

  /** A function sees only its arguments, and one that the caller leaves out is "". */
  #inline(caller: FileNode, { inputs, outputs, attributes, nodes }: FileFunction): FileNode[] {
    if (caller.inputs.length > inputs.length || caller.outputs.length > outputs.length) {
      damaged(caller, `its function has ${inputs.length} inputs and ${outputs.length} outputs`);
    }
    this.#inlined += nodes.length;
    if (this.#inlined > MOST_INLINED) throw new RlxError("limit", `functions add more than ${MOST_INLINED} nodes`);
    const names = new Map([["", ""], ...inputs.map((name, at) => [name, caller.inputs[at] ?? ""] as const)]);
    outputs.forEach((name, at) => caller.outputs[at] && names.set(name, caller.outputs[at]));
    const scope: Scope = (local) => {
      if (!names.has(local)) names.set(local, this.#freshName(local));
      return names.get(local)!;
    };
    return this.#nested(withAttributes(nodes, new Map([...attributes, ...caller.attributes])), scope, caller.guards!);
  }

  /** Takes the attribute `name` out of a node. */
  #subgraph(node: FileNode, name: string, outer: Scope, guards: Guard[]): FileGraph {
    const attribute = node.attributes.get(name);
    if (attribute?.kind !== "graph") damaged(node, `the attribute ${name} is missing`);
    node.attributes = new Map([...node.attributes].filter(([other]) => other !== name));
    const graph = attribute.value;
    const own = new Map([...new Set(namesDefinedBy(graph))].map((local) => [local, this.#freshName(local)]));
    const scope: Scope = (local) => own.get(local) ?? outer(local);
    const renamed = <T extends FilePort | FileTensor>(item: T): T => ({ ...item, name: scope(item.name) });
    for (const tensor of graph.initializers) this.initializers.push(renamed(tensor));
    this.hasSparse ||= graph.hasSparse;
    const nodes = this.#nested(graph.nodes, scope, guards);
    const stored = new Set(namesOf(graph.initializers));
    const inputs = graph.inputs.filter((input) => !stored.has(input.name)).map(renamed);
    return { nodes, inputs, outputs: graph.outputs.map(renamed), initializers: [], hasSparse: false };
  }

  #freshName(name: string): string {
    let fresh = name;
    for (let number = this.#taken.size; this.#taken.has(fresh); number++) fresh = `${name}~${number}`;
    this.#taken.add(fresh);
    return fresh;
  }

  /** The If's inputs become its condition, the results of one branch, and those of the other. */
  #branches(node: FileNode, scope: Scope): FileNode[] {
    const [condition] = node.inputs;
    if (!condition || node.inputs.length > 1) damaged(node, "it must have one input");
    const branches = ["then_branch", "else_branch"].map((name, at) => {
      const branch = this.#subgraph(node, name, scope, [...node.guards!, { name: condition, value: at === 0 }]);
      if (branch.inputs.length === 0 && branch.outputs.length === node.outputs.length) return branch;
      return damaged(node, `${name} must have no inputs, and ${node.outputs.length} outputs`);
    });
    const inputs = [condition, ...branches.flatMap(({ outputs }) => namesOf(outputs))];
    return [...branches.flatMap(({ nodes }) => nodes), { ...node, inputs }];
  }

  /** After the Loop's own inputs come the outer tensors that its body reads. */
  #loop(node: FileNode, body: FileGraph): FileNode {
    const own = node.inputs.length < 2 ? [node.inputs[0] ?? "", ""] : node.inputs;
    const results = body.outputs.length - 1;
    if (body.inputs.length !== own.length || results < Math.max(own.length - 2, node.outputs.length)) {
      damaged(node, `its body cannot have ${body.inputs.length} inputs and ${body.outputs.length} outputs`);
    }
    if (own.includes("", 2)) damaged(node, `it cannot have the inputs ${JSON.stringify(own)}`);
    const inner = new Set(["", ...namesDefinedBy(body)]);
    const outer = [...body.nodes.flatMap(readsOf), ...namesOf(body.outputs)].filter((name) => !inner.has(name));
    return { ...node, inputs: [...own, ...new Set(outer)], body: { ...body, nodes: sorted(body.nodes) } };
  }

  #scan(node: FileNode, given: FileGraph): FileNode[] {
    const { before, loop, body } = scanAsLoop(node, given, (name) => this.#freshName(name));
    return [...before, this.#loop(loop, body)];
  }
}

export function flatten(model: FileModel): FileModel {
  const flattening = new Flattening(model);
  const nodes = sorted(flattening.nodes(model.nodes, flattening.scope, []));
  return { ...model, nodes, initializers: flattening.initializers, hasSparse: flattening.hasSparse };
}
