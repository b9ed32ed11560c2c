// Sessions, and the programs that they compile.
import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { RlxError } from "../errors.js";
import { watchArguments } from "../ignored.js";
import { Resource } from "../resource.js";
import { mapNamed, sorted } from "../some.js";
import { toTensor } from "../tensor.js";
import type { Backend, Named, Options, ProfileRow, Tensor, TensorLike } from "../types.js";
import { checkInput, dtypeOf, toFeed } from "./feed.js";
import { type Invocation, TracedFunction } from "./function.js";
import { Graph } from "./graph.js";
import { withRoom } from "./plan.js";
import { Store, withDeclarations } from "./store.js";
import { Value } from "./value.js";
import { Variable } from "./variable.js";

type Traced = (inputs: Named<Value>, g: Graph) => Named<Value>;

/** A place on one device, for variables and the functions that use them. */
export class Session extends Resource {
  readonly backend: Backend;
  readonly #store: Store;

  /** @internal */
  constructor(options: Options) {
    const backend = chooseBackend(check.fields(options, "session", "backend seed"));
    const store = withDeclarations((none) => new Store("session", { backend, seed: options.seed }, none));
    super(store);
    this.backend = backend;
    this.#store = store;
  }

  /** A tensor that stays on the device. Any function compiled by this session may use it as a Value. */
  variable(initial: TensorLike): Variable {
    const tensor = toTensor(initial, "the variable");
    const type = { shape: tensor.shape, dtype: dtypeOf(tensor) };
    this.#store.life.check();
    const handle = withRoom(() => this.#store.session.variable(Uint32Array.from(type.shape), type.dtype === "i32"));
    const variable = new Variable(this.#store, handle, type);
    try {
      variable.write(tensor);
    } catch (error) {
      variable.dispose();
      throw error;
    }
    return variable;
  }

  /** `trace` runs once for each new set of input shapes, and the compiled result is cached. */
  compile(trace: Traced): Program {
    return new Program(this.#store, check.callback(trace, "what is compiled"));
  }

  /** Resolves when all queued work has finished. */
  async finish(): Promise<void> {
    this.#store.life.check();
    await this.#store.session.finish();
  }
}

function checkOutputs(outputs: Named<Value>): Named<Value> {
  check.record(outputs, "the traced function's result");
  if (!(outputs instanceof Value || outputs instanceof Promise)) return outputs;
  throw new RlxError("argument", "a traced function must return its Values by name, as { y }, at once");
}

/** A traced function. An input is a tensor, or a Variable on the same backend. */
export class Program extends Resource {
  readonly #store: Store;
  readonly #life: Lifetime;
  readonly #function: TracedFunction;

  /** @internal */
  constructor(store: Store, traced: Traced) {
    const life = new Lifetime("program", store.life);
    super(life);
    this.#store = store;
    this.#life = life;
    this.#function = new TracedFunction(store, life, {
      build: (trace, [inputs]) => checkOutputs(traced(inputs as Named<Value>, new Graph(trace))),
      // A session's variables may change on every run.
      hoist: false,
    });
  }

  #bind(inputs: Named<TensorLike | Variable>): Invocation {
    this.#life.check();
    const feeds = mapNamed(sorted(check.record(inputs, "the inputs")), (given, name) => {
      const title = `the input "${name}"`;
      return toFeed(checkInput(given, title, this.#store), title);
    });
    return this.#function.bind([feeds]);
  }

  /** Inputs are taken at the call. Overlapping calls run in order, each with its own results. */
  async run(inputs: Named<TensorLike | Variable> = {}): Promise<Named<Tensor>> {
    return (await this.#bind(inputs).run()) as Named<Tensor>;
  }

  /** Like `run`, but nothing is waited for: the results stay on the device, as new Variables for you to dispose. */
  keep(inputs: Named<TensorLike | Variable> = {}): Named<Variable> {
    const kept = this.#bind(inputs).keep((copy, output, made) => new Variable(this.#store, copy, output, made));
    return kept as Named<Variable>;
  }

  /** The kernels and buffers that these inputs compile to, as text. */
  explain(inputs: Named<TensorLike | Variable> = {}): string {
    return this.#bind(inputs).explain();
  }

  /** The time of each kernel in one real run, whose assignments take effect. */
  async profile(inputs: Named<TensorLike | Variable> = {}): Promise<ProfileRow[]> {
    return this.#bind(inputs).profile();
  }
}

watchArguments(Session.prototype, {});
watchArguments(Program.prototype, { run: 1, keep: 1, explain: 1, profile: 1 });
