// Sessions, and the variables and programs that they own.
import * as check from "../check.js";
import { chooseBackend, numberOf } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { core } from "../core/load.js";
import { Plan, PlanCache, signature } from "../core/plan.js";
import { RlxError } from "../errors.js";
import type { SessionHandle, VariableHandle } from "../generated/relaxed.js";
import { Resource } from "../resource.js";
import { fromWords, isInteger, sameShape, toTensor, wordsOf } from "../tensor.js";
import type { Backend, KernelTime, Options, Tensor, TensorLike } from "../types.js";
import { Graph } from "./graph.js";
import { Trace, origins } from "./trace.js";
import { Value } from "./value.js";

type Traced = (inputs: Record<string, Value>, g: Graph) => Record<string, Value>;

interface Owner {
  life: Lifetime;
  handle: SessionHandle;
  /** The caches of the programs that are alive. */
  caches: Set<PlanCache>;
}

/** A place on one device, for variables and the functions that use them. */
export class Session extends Resource {
  readonly backend: Backend;
  readonly #owner: Owner;

  /** @internal */
  constructor(options: Options) {
    const life = new Lifetime("session");
    super(life);
    this.backend = chooseBackend(check.record(options, "the options"));
    const handle = life.own(new core.SessionHandle(numberOf(this.backend), check.seed(options.seed)));
    this.#owner = { life, handle, caches: new Set() };
  }

  /** A tensor that stays on the device. Any function compiled by this session may use it as a Value. */
  variable(initial: TensorLike): Variable {
    return new Variable(this.#owner, toTensor(initial, "the variable"));
  }

  /** `trace` runs once for each new set of input shapes, and the compiled result is cached. */
  compile(trace: Traced): Program {
    return new Program(this.#owner, check.callback(trace, "what is compiled"));
  }

  /** Resolves when all queued work has finished. */
  async finish(): Promise<void> {
    this.#owner.life.check();
    await this.#owner.handle.finish();
  }
}

/** Made apart from any Program, so that the closure cannot keep one alive. */
function listedCache({ caches }: Owner, life: Lifetime): PlanCache {
  const cache = life.own(new PlanCache());
  caches.add(cache);
  life.own({ free: () => caches.delete(cache) });
  return cache;
}

export class Program extends Resource {
  readonly #owner: Owner;
  readonly #life: Lifetime;
  readonly #plans: PlanCache;
  readonly #traced: Traced;

  /** @internal */
  constructor(owner: Owner, traced: Traced) {
    const life = new Lifetime("program", owner.life);
    super(life);
    this.#owner = owner;
    this.#life = life;
    this.#plans = listedCache(owner, life);
    this.#traced = traced;
  }

  #compile(names: string[], tensors: Tensor[]): Plan {
    return Trace.run(this.#owner.handle.trace(), this.#owner.life, (trace) => {
      const inputs = Object.fromEntries(names.map((name, at) => [name, trace.input(tensors[at])]));
      const outputs = check.record(this.#traced(inputs, new Graph(trace)), "the traced function's result");
      const named = !(outputs instanceof Value || outputs instanceof Promise);
      if (!named) throw new RlxError("argument", "a traced function must return its Values by name, as { y }, at once");
      this.#life.check();
      return trace.compile(outputs);
    });
  }

  #prepare(inputs: Record<string, TensorLike>): [Plan, Tensor[]] {
    this.#life.check();
    const names = Object.keys(check.record(inputs, "the inputs")).sort();
    const tensors = names.map((name) => toTensor(inputs[name], `the input "${name}"`));
    return [this.#plans.get(JSON.stringify(names) + signature(tensors), () => this.#compile(names, tensors)), tensors];
  }

  /** Inputs are taken at the call. Overlapping calls run in order, each with its own results. */
  async run(inputs: Record<string, TensorLike> = {}): Promise<Record<string, Tensor>> {
    const [plan, tensors] = this.#prepare(inputs);
    const results = await plan.run(tensors);
    return Object.fromEntries(plan.names.map((name, at) => [name, results[at]]));
  }

  /** The kernels and buffers that these inputs compile to, as text. */
  explain(inputs: Record<string, TensorLike> = {}): string {
    return this.#prepare(inputs)[0].handle.explain();
  }

  /** The time of each kernel in one real run, whose assignments take effect. */
  async profile(inputs: Record<string, TensorLike> = {}): Promise<KernelTime[]> {
    const [plan, tensors] = this.#prepare(inputs);
    return plan.profile(tensors);
  }
}

export class Variable extends Value {
  readonly #owner: Owner;
  readonly #life: Lifetime;
  readonly #handle: VariableHandle;
  readonly #shape: number[];

  /** @internal */
  constructor(owner: Owner, initial: Tensor) {
    super([...initial.shape], isInteger(initial) ? "i32" : "f32");
    const life = new Lifetime("variable", owner.life);
    this.#owner = owner;
    this.#life = life;
    this.#shape = initial.shape;
    this.#handle = life.setUp(() => {
      const handle = life.own(owner.handle.variable(Uint32Array.from(initial.shape), isInteger(initial)));
      handle.write(wordsOf(initial));
      return handle;
    });
    origins.set(this, { handle: this.#handle, life });
  }

  async read(): Promise<Tensor> {
    this.#life.check();
    return fromWords(await this.#handle.read(), this.#shape, this.dtype === "i32");
  }

  write(value: TensorLike): void {
    this.#life.check();
    const tensor = toTensor(value, "the new value", this.dtype === "i32");
    if (!sameShape(tensor.shape, this.#shape)) {
      throw new RlxError(
        "shape",
        `a variable of shape ${check.show(this.#shape)} cannot take ${check.show(tensor.shape)}`,
      );
    }
    this.#handle.write(wordsOf(tensor));
  }

  dispose(): void {
    if (this.#life.disposed) return;
    this.#handle.retire();
    this.#life.dispose();
    for (const cache of this.#owner.caches) cache.drop((plan) => plan.handle.is_stale());
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
