// The graph that is being built, and the link from each Value to its node.
import * as check from "../check.js";
import type { Lifetime } from "../core/lifetime.js";
import { Plan } from "../core/plan.js";
import { RlxError } from "../errors.js";
import type { TraceHandle, VariableHandle } from "../generated/relaxed.js";
import type { Tensor } from "../types.js";
import { Value } from "./value.js";

export interface Stored {
  handle: VariableHandle;
  life: Lifetime;
}

/** What each Value stands for. */
export const origins = new WeakMap<Value, { trace: Trace; node: number } | Stored>();

let current: Trace | undefined;

export class Trace {
  readonly #handle: TraceHandle;
  readonly #session: Lifetime | undefined;

  private constructor(handle: TraceHandle, session?: Lifetime) {
    this.#handle = handle;
    this.#session = session;
  }

  /** Runs `build` with a new current trace, which may use the variables of `session`. Frees the handle. */
  static run<T>(handle: TraceHandle, session: Lifetime | undefined, build: (trace: Trace) => T): T {
    const outer = current;
    try {
      return build((current = new Trace(handle, session)));
    } finally {
      current = outer;
      handle.free();
    }
  }

  static current(operation: string): Trace {
    if (current) return current;
    const where = "inside the function given to session.compile or rlx.model, which may not be async";
    throw new RlxError("argument", `${operation}: a Value works only during its trace, ${where}`);
  }

  get handle(): TraceHandle {
    if (current === this) return this.#handle;
    throw new RlxError("argument", "a Graph and its layers work only during their own trace");
  }

  value(node: number): Value {
    const value = new Value([...this.#handle.shape(node)], this.#handle.is_integer(node) ? "i32" : "f32");
    origins.set(value, { trace: this, node });
    return value;
  }

  input({ data, shape }: Tensor): Value {
    return this.value(this.#handle.input(Uint32Array.from(shape), data instanceof Int32Array));
  }

  variable(value: Value, name: string): VariableHandle {
    const origin = origins.get(value);
    check.expect(origin !== undefined && "life" in origin, name, "a Variable", value);
    origin.life.check();
    if (origin.life.owner !== this.#session) throw new RlxError("argument", `${name} is a Variable of another session`);
    return origin.handle;
  }

  node(value: Value, name: string): number {
    const origin = origins.get(value);
    check.expect(origin !== undefined, name, "a Value", value);
    if ("life" in origin) return this.#handle.variable(this.variable(value, name));
    if (origin.trace !== this) throw new RlxError("argument", `${name} is a Value from another trace`);
    return origin.node;
  }

  nodes(values: Value[], name: string): Uint32Array {
    return Uint32Array.from(check.list(values, name), (value) => this.node(value, `each of ${name}`));
  }

  /** A number becomes i32 if it is whole and `other` is i32. */
  operand(value: Value | number, other?: Value | number): Value {
    if (typeof value !== "number") return value;
    const integer = (other as Value | undefined)?.dtype === "i32" && (value | 0) === value;
    return this.value(this.handle.full(new Uint32Array(), value, integer));
  }

  /** The attributes are laid out as src/web/attributes.rs reads them. */
  apply(operation: string, inputs: Value[], attributes: number[] = [], optional: (Value | undefined)[] = []): Value {
    const node = (value: Value) => this.node(value, `${operation}: an operand`);
    const nodes = [...inputs.map(node), ...optional.map((value) => (value === undefined ? -1 : node(value)))];
    return this.value(this.handle.operation(operation, Int32Array.from(nodes), Float64Array.from(attributes)));
  }

  compile(outputs: Record<string, Value>): Plan {
    const names = Object.keys(outputs);
    const nodes = Uint32Array.from(names, (name) => this.node(outputs[name], `the output "${name}"`));
    return new Plan(this.#handle.compile(nodes), names);
  }
}
