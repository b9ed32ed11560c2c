// Listens to one trace, and keeps its operations as the user called them, before the core breaks them into primitives.
import type { Attached } from "../adapters/base.js";
import type { Store } from "../graph/store.js";
import type { Row, Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { DType, Tensor } from "../types.js";
import { type Native, restate } from "./architectures/restate.js";
import type { Node } from "./builder.js";
import { COMPOSITIONS, type Composition } from "./compositions/table.js";
import type { Owner } from "./weights.js";

/** A Value as it was when it was made. */
export interface Traced {
  shape: number[];
  dtype: DType;
}

/** A node of an imported graph, which is written again as it was. */
export interface Kept extends Pick<Node, "op" | "attributes"> {
  outputs: number;
}

export interface Step {
  row: Row | Kept;
  /** What the user called, which may be composed of several rows. */
  operation: string;
  inputs: (Traced | undefined)[];
  attributes: object;
  results: Traced[];
  owner: Owner;
}

/** The rows that do something else in a model that is called with `training: true`. */
function differsInTraining(row: Row, attributes: { rate?: number; dropout?: number }): boolean {
  return row === "nn_batchNorm" || (row.startsWith("nn_") && (attributes.rate ?? attributes.dropout ?? 0) > 0);
}

export class Recorder {
  readonly steps: Step[] = [];
  readonly constants = new Map<Traced, Tensor>();
  /** The values that ONNX cannot express, each with the name of what made it. */
  readonly refused = new Map<Traced, string>();
  readonly #traced = new Map<Value, Traced>();
  readonly #owners: Owner[] = [];
  /** While a hub model's layers are restated, the adapter that it has in use. */
  #adapter?: Attached;
  /** While a composition runs, the operation that it stands for. */
  #composing?: string;

  /** `store` is that of the model that is exported. */
  constructor(private readonly store: Store) {}

  /** Notes a Value that no row made, such as an input. */
  note(value: Value): Traced {
    const traced = { shape: [...value.shape], dtype: value.dtype };
    this.#traced.set(value, traced);
    return traced;
  }

  /** Only a gradient enters a graph unheard. */
  tracedOf(value: Value): Traced {
    if (!this.#traced.has(value)) this.refused.set(this.note(value), "grad");
    return this.#traced.get(value)!;
  }

  constant(value: Value, { data, shape }: Tensor): void {
    this.constants.set(this.note(value), { data: data.slice(), shape: [...shape] });
  }

  row(trace: Trace, row: Row, inputs: (Value | undefined)[], attributes: object, results: Value[]): void {
    const operation = this.#composing ?? row.replace(/^nn_/, "nn.").replace(/With$/, "");
    if (trace.isCalledToTrain && differsInTraining(row, attributes)) {
      for (const result of results) this.refused.set(this.note(result), `${operation} in training mode`);
      return;
    }
    const compose = COMPOSITIONS[row] as Composition<Row> | undefined;
    if (compose) return this.#compose(operation, results, () => compose(trace, inputs as never, attributes as never));
    this.#add(trace, { row, operation, attributes: structuredClone(attributes) }, inputs, results);
  }

  /** Records `node` in place of the rows that `build` adds. */
  keep(trace: Trace, node: Kept, inputs: (Value | undefined)[], build: () => Value[]): Value[] {
    trace.recorder = undefined;
    try {
      const results = build();
      this.#add(trace, { row: node, operation: node.op, attributes: {} }, inputs, results.slice(0, node.outputs));
      return results;
    } finally {
      trace.recorder = this;
    }
  }

  #add(
    trace: Trace,
    call: Pick<Step, "row" | "operation" | "attributes">,
    inputs: (Value | undefined)[],
    results: Value[],
  ): void {
    this.steps.push({
      ...call,
      inputs: inputs.map((input) => input && this.tracedOf(input)),
      results: results.map((result) => this.note(result)),
      owner: this.#ownerOf(trace.store!),
    });
  }

  /** Hears that a forward function in Rust gave `result`, and records the same layers in its place. */
  native(trace: Trace, result: Value, native: Native): void {
    if (trace.isCalledToTrain) {
      this.refused.set(this.note(result), "a built-in model's call in training mode");
      return;
    }
    this.#adapter = "adapter" in native ? native.adapter : undefined;
    try {
      this.#traced.set(result, this.tracedOf(restate(trace, native)));
    } finally {
      this.#adapter = undefined;
    }
  }

  #compose(operation: string, [result]: Value[], build: () => Value): void {
    const outer = this.#composing;
    this.#composing = operation;
    try {
      this.#traced.set(result, this.tracedOf(build()));
    } finally {
      this.#composing = outer;
    }
  }

  #ownerOf(store: Store): Owner {
    const adapter = this.#adapter;
    const known = this.#owners.find((owner) => owner.store === store && owner.adapter === adapter);
    if (known) return known;
    const isFirstOwn = store === this.store && !this.#owners.some(({ prefix }) => prefix === "");
    const number = this.#owners.filter(({ prefix }) => prefix !== "").length + 1;
    this.#owners.push({ store, adapter, prefix: isFirstOwn ? "" : `called${number}/` });
    return this.#owners.at(-1)!;
  }
}
