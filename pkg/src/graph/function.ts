// The one kind of traced function. A program, a prediction, an ONNX run and a training step are each one of these.
import type { Lifetime } from "../core/lifetime.js";
import type { PlanHandle, TraceHandle, VariableHandle } from "../generated/relaxed.js";
import { isNamed, itemsOf, mapSome } from "../some.js";
import { fromWords, wordsOf } from "../tensor.js";
import type { ProfileRow, Some, Tensor } from "../types.js";
import { type Feed, dtypeOf, isStored } from "./feed.js";
import { type Output, type Plan, PlanCache } from "./plan.js";
import type { Store } from "./store.js";
import { Trace } from "./trace.js";
import type { Value } from "./value.js";

/** In the core's order. */
const PHASES = ["forward", "backward", "update", "backward+update"] as const;

/** What a function does. `Setting` is plain data that changes its graph, as the shapes of the inputs do. */
export interface Definition<Setting> {
  /** Gets a Value in place of each input, and gives the outputs. */
  build(trace: Trace, inputs: Some<Value>[], setting: Setting): Some<Value>;
  /** By default, a trace in evaluation mode. */
  begin?(): TraceHandle;
  /** By default, a plan that gives the outputs. One that is made here gives none. */
  compile?(trace: TraceHandle, outputs: Uint32Array): PlanHandle;
  /** Whether work on weights alone is done once, and not on every run. Default true. */
  hoist?: boolean;
}

/** Traces and compiles once for each set of input shapes. */
export class TracedFunction<Setting = void> {
  readonly #plans: PlanCache;

  constructor(
    private readonly store: Store,
    private readonly life: Lifetime,
    private readonly definition: Definition<Setting>,
  ) {
    this.#plans = life.own(new PlanCache());
  }

  /** A call with these inputs, compiled but not yet run. */
  bind(inputs: Some<Feed>[], setting: Setting): Invocation {
    this.life.check();
    const feeds: Feed[] = [];
    let key = `${JSON.stringify(setting)}`;
    const note = (feed: Feed, title: string) => {
      feeds.push(feed);
      key += `${title} ${dtypeOf(feed)} ${feed.shape.join()} `;
    };
    for (const some of inputs) {
      key += ";";
      if (!isNamed(some)) note(some, "");
      // With its length, no name can pass for a part of the key.
      else for (const name of Object.keys(some)) note(some[name], `${name.length}:${name}`);
    }
    const plan = this.#plans.get(key, () => this.#compile(inputs, setting));
    return new Invocation(plan, feeds);
  }

  #compile(inputs: Some<Feed>[], setting: Setting): Plan {
    const { build, begin, compile, hoist = true } = this.definition;
    return Trace.run(begin?.() ?? this.store.handle.trace(), this.store, (trace) => {
      const values = inputs.map((some) => mapSome(some, (feed) => trace.input(feed.shape, dtypeOf(feed))));
      const results = build(trace, values, setting);
      // The user's function may have disposed of it.
      this.life.check();
      const nodes: number[] = [];
      const outputs = mapSome(results, (value: Value, name): Output => {
        const at = nodes.push(trace.node(value, name === undefined ? "the result" : `the output "${name}"`)) - 1;
        return { at, shape: [...trace.handle.shape(nodes[at])], dtype: value.dtype };
      });
      const uses = {
        awaited: [...trace.awaited],
        sessions: [this.store, ...trace.called].map(({ session }) => session),
      };
      if (compile) return { handle: compile(trace.handle, Uint32Array.from(nodes)), outputs: {}, ...uses };
      return { handle: trace.handle.compile(Uint32Array.from(nodes), hoist), outputs, ...uses };
    });
  }
}

/** A plan and its inputs. Every method queues all its work before it returns, so nothing later can change a result. */
export class Invocation {
  constructor(
    readonly plan: Plan,
    private readonly feeds: Feed[],
  ) {}

  /** Whether a run can be refused for the values of its inputs: for an index or a label that is out of range. */
  get isChecked(): boolean {
    return this.feeds.some((_, at) => this.plan.handle.is_checked(at));
  }

  get uploadedBytes(): number {
    return this.feeds.reduce((sum, feed) => sum + (isStored(feed) ? 0 : feed.data.byteLength), 0);
  }

  /** Fails if a run would be refused for them. */
  check(): void {
    const { handle } = this.plan;
    this.feeds.forEach((feed, at) => {
      if (!isStored(feed) && handle.is_checked(at)) handle.check(at, wordsOf(feed));
    });
  }

  #write(): PlanHandle {
    const { handle } = this.plan;
    this.feeds.forEach((feed, at) => (isStored(feed) ? handle.feed(at, feed.handle) : handle.write(at, wordsOf(feed))));
    return handle;
  }

  /** WebGPU says only later whether a new shader compiled. If not, the run did nothing, and this rejects. */
  #verdict(): Promise<unknown> | undefined {
    const { handle, awaited } = this.plan;
    let verdict: Promise<unknown> | undefined = handle.compiling();
    for (const feed of awaited.length > 0 ? [...this.feeds, ...awaited] : this.feeds) {
      if (isStored(feed) && feed.made) verdict = Promise.all([verdict, feed.made]);
    }
    return verdict;
  }

  /** Runs, and reads nothing. The caller must await what it gives. */
  launch(): Promise<unknown> | undefined {
    this.#write().run();
    return this.#verdict();
  }

  run(): Promise<Some<Tensor>> {
    const { handle, outputs } = this.plan;
    const verdict = this.launch();
    const reading = Promise.all(itemsOf(outputs).map(({ at }) => handle.read(at)));
    return (verdict ? Promise.all([reading, verdict]).then(() => reading) : reading).then((words) =>
      mapSome(outputs, ({ at, shape, dtype }: Output) => fromWords(words[at], shape, dtype === "i32")),
    );
  }

  /** Runs, and hands `adopt` a copy of each result that stays on the device. */
  keep<T>(adopt: (copy: VariableHandle, output: Output, made?: Promise<unknown>) => T): Some<T> {
    const { handle, outputs } = this.plan;
    const verdict = this.launch();
    // With no result to report a failure, the next call does.
    verdict?.catch(() => {});
    return mapSome(outputs, (output: Output) => adopt(handle.keep(output.at), output, verdict));
  }

  explain(): string {
    return this.plan.handle.explain();
  }

  /** Runs, and times each kernel. */
  profile(): Promise<ProfileRow[]> {
    const handle = this.#write();
    const labels = handle.labels();
    return Promise.all([handle.profile(), this.#verdict()]).then(([times]) =>
      labels.map(([kernel, layer, phase], at) => ({ kernel, layer, phase: PHASES[phase], ms: times[at] })),
    );
  }
}
