// The graph that is being built, and the link from each Value to its node.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Recorder } from "../export/recorder.js";
import type { Calls, TraceHandle, VariableHandle } from "../generated/relaxed.js";
import type { DType } from "../types.js";
import type { Stored } from "./feed.js";
import { checkCall } from "./slips.js";
import type { Store } from "./store.js";
import { Value } from "./value.js";

/** The core's table of all that can be added to a graph. */
type Table = Calls<Value>;
export type Row = keyof Table;
export type InputsOf<Name extends Row> = Table[Name]["inputs"];
export type AttributesOf<Name extends Row> = Table[Name]["attributes"];

/** What each Value stands for. */
export const origins = new WeakMap<Value, { root: Trace; node: number } | Stored>();

let current: Trace | undefined;

/** A model that is called gets a Trace of its own, which adds to the caller's graph but finds the model's weights. */
export class Trace {
  /** The models that have been called in this graph. */
  readonly called: Set<Store>;
  /** The Variables that it reads in place, and whose values are still to be vouched for. */
  readonly awaited = new Set<Stored>();
  /** Whose weights or variables it uses. None while it only finds out what a function needs. */
  readonly store: Store | undefined;
  /** @internal While a model is exported, what hears of all that is added to the graph. */
  recorder: Recorder | undefined;
  readonly #handle: TraceHandle;
  /** The Trace that began the graph. */
  readonly #root: Trace;
  #isOpen = true;

  private constructor(
    handle: TraceHandle,
    store?: Store,
    caller?: Trace,
    /** Whether it is of a model that is called in training mode. */
    readonly isCalledToTrain = false,
  ) {
    this.recorder = caller?.recorder;
    this.called = caller?.called ?? new Set();
    this.#handle = handle;
    this.store = store;
    this.#root = caller ? caller.#root : this;
  }

  /** Runs `build` with a new current trace. Frees the handle. */
  static run<T>(handle: TraceHandle, store: Store | undefined, build: (trace: Trace) => T): T {
    return new Trace(handle, store).#enter(build);
  }

  static current(operation: string): Trace {
    if (current) return current;
    const where = "inside the function given to session.compile or rlx.model, which may not be async";
    throw new RlxError("argument", `${operation}: a Value works only during its trace, ${where}`);
  }

  #enter<T>(build: (trace: Trace) => T): T {
    const outer = current;
    try {
      // eslint-disable-next-line @typescript-eslint/no-this-alias
      current = this;
      return build(this);
    } finally {
      current = outer;
      this.#isOpen = false;
      this.#handle.free();
    }
  }

  /** Runs `build` in this graph, with the weights of another model. */
  calling<T>(store: Store, training: boolean, build: (trace: Trace) => T): T {
    this.#root.store?.checkBackend(store, "the model that is called");
    this.called.add(store);
    store.isCalled = true;
    return new Trace(this.handle.calling(store.handle, training), store, this, training).#enter(build);
  }

  get handle(): TraceHandle {
    if (this.#isOpen && current && current.#root === this.#root) return this.#handle;
    throw new RlxError("argument", "a Graph and its layers work only during their own trace");
  }

  value(node: number): Value {
    const value = new Value([...this.#handle.shape(node)], this.#handle.is_integer(node) ? "i32" : "f32");
    origins.set(value, { root: this.#root, node });
    return value;
  }

  input(shape: number[], dtype: DType): Value {
    return this.value(this.#handle.input(Uint32Array.from(shape), dtype === "i32"));
  }

  variable(value: Value, name: string): VariableHandle {
    const origin = origins.get(value);
    check.expect(origin !== undefined && "life" in origin, name, "a Variable", value);
    origin.life.check();
    if (origin.store !== this.store) {
      const advice = this.store?.life.name === "session" ? "" : ", which a model cannot use: see nn.param";
      throw new RlxError("argument", `${name} is a Variable of another session${advice}`);
    }
    origin.isTraced = true;
    if (origin.made) this.#root.awaited.add(origin);
    return origin.handle;
  }

  node(value: Value, name: string): number {
    const origin = origins.get(value);
    check.expect(origin !== undefined, name, "a Value", value);
    if ("life" in origin) return this.#handle.variable(this.variable(value, name));
    if (origin.root !== this.#root) throw new RlxError("argument", `${name} is a Value from another trace`);
    return origin.node;
  }

  nodes(values: Value[], name: string): Uint32Array {
    return Uint32Array.from(check.list(values, name), (value) => this.node(value, `each of ${name}`));
  }

  /** A number becomes i32 if it is whole and `other` is i32. */
  operand(value: Value | number, other?: Value | number): Value {
    if (typeof value !== "number") return value;
    const integer = (other as Value | undefined)?.dtype === "i32" && (value | 0) === value;
    return this.add("full", [], { shape: [], value, dtype: integer ? "i32" : "f32" });
  }

  /** Adds a row of the table, and gives all its results. */
  addSeveral<Name extends Row>(name: Name, inputs: InputsOf<Name>, attributes: AttributesOf<Name>): Value[] {
    const { handle } = this;
    const call = name.replace(/^nn_|With$/, "");
    const place = `${call}: an operand`;
    const nodes = Int32Array.from(inputs as (Value | undefined)[], (input) =>
      input === undefined ? -1 : this.node(input, place),
    );
    const results = Array.from(handle.call(name, nodes, attributes), (node) => this.value(node));
    checkCall(call, inputs, attributes, results[0]);
    this.recorder?.row(this, name, inputs, attributes, results);
    return results;
  }

  add<Name extends Row>(name: Name, inputs: InputsOf<Name>, attributes: AttributesOf<Name>): Value {
    return this.addSeveral(name, inputs, attributes)[0];
  }
}
