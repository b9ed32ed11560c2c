// Runs a graph a stage at a time. Each stage is traced and compiled once for each set of shapes and settings.
import { Pacer } from "../core/pace.js";
import { type Invocation, TracedFunction } from "../graph/function.js";
import type { Plan } from "../graph/plan.js";
import type { Store } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import { Variable } from "../graph/variable.js";
import type { Named, ProfileRow, Tensor } from "../types.js";
import { type Block, type Operand, type Step, Tracing, knownReadsOf, readsOf } from "./call.js";
import { type Held, fetchKnown, toFeed, toKnown } from "./held.js";
import { Host, wantedOnHost } from "./host.js";
import { Known } from "./known.js";
import { repeat } from "./loops.js";
import type { Program } from "./program.js";
import { type Stage, stagesOf } from "./stages.js";
import { Translation } from "./translate.js";

/** One call of `run` or `profile`. */
export class Run {
  iterations = 0;
  readonly pacer = new Pacer();
  /** What it has left on the device. */
  readonly kept = new Set<Held>();

  constructor(
    readonly maxIterations: number,
    readonly signal?: AbortSignal,
    /** For a profile, which gains each program's kernels. */
    readonly rows?: ProfileRow[],
  ) {}

  /** Frees those of the tensors that it left on the device, except the ones that are `live`. */
  release(tensors: Iterable<Held>, live: (Held | undefined)[] = []): void {
    for (const held of tensors) if (!live.includes(held) && this.kept.delete(held)) (held as Variable).dispose();
  }
}

/** The steps of a stage that are left for the device. */
interface Work {
  steps: Step[];
  /** The earlier tensors that they read, and those of them whose values decide a shape or a branch. */
  reads: string[];
  settings: Set<string>;
}

function workOf(steps: Step[]): Work {
  const reads = new Set(steps.flatMap(readsOf));
  for (const { outputs } of steps) for (const name of outputs) reads.delete(name);
  return { steps, reads: [...reads], settings: new Set(steps.flatMap(knownReadsOf)) };
}

/** One call's work, as a traced function's setting. */
interface Request {
  steps: Step[];
  gives: string[];
  known: Map<string, Known>;
  /** Set if it is traced: the results that turned out to need no device. */
  folded?: Map<string, Known>;
  /** What tells one plan from another. Values are text, since JSON has no infinity. */
  toJSON(): unknown;
}

class StageRunner {
  readonly hostSteps: Step[];
  readonly #whole: Work;
  readonly #function: TracedFunction<Request>;
  readonly #folded = new WeakMap<Plan, Map<string, Known>>();

  constructor(
    readonly stage: Stage,
    private readonly program: Program,
    store: Store,
  ) {
    this.hostSteps = stage.steps.filter(({ host }) => host);
    this.#whole = workOf(stage.steps);
    this.#function = new TracedFunction(store, store.life, {
      build(trace, [inputs], request) {
        const operands = new Map<string, Operand>([...Object.entries(inputs as Named<Value>), ...request.known]);
        const translation = new Translation(program, new Tracing(trace, program.opset), operands).runAll(request.steps);
        const values: [string, Value][] = [];
        request.folded = new Map();
        for (const name of request.gives.filter((given) => translation.has(given))) {
          const result = translation.find(name);
          if (result instanceof Known) request.folded.set(name, result);
          else values.push([name, translation.value(name)]);
        }
        return Object.fromEntries(values);
      },
    });
  }

  /** Compiles what the host has not `done`, if anything is still to give. `held` gains the results that are known. */
  bind(held: Map<string, Held>, done: Set<Step>): Invocation | undefined {
    const gives = [...this.stage.gives].filter((name) => !held.has(name));
    if (gives.length === 0) return undefined;
    const { steps, reads, settings } =
      done.size > 0 ? workOf(this.stage.steps.filter((step) => !done.has(step))) : this.#whole;
    // The trace derives a tensor again. As an input it would hide its values from the shapes that follow from it.
    const present = reads.filter((name) => held.has(name) && (settings.has(name) || !this.program.derived.has(name)));
    const known = new Map(
      present.filter((name) => settings.has(name)).map((name) => [name, toKnown(held.get(name) as Tensor)]),
    );
    const feeds = present.filter((name) => !known.has(name)).map((name) => [name, toFeed(held.get(name)!)]);
    const toJSON = () => [
      this.hostSteps.map((step) => Number(done.has(step))).join(""),
      [...known].map(([name, { dtype, shape, data }]) => [name, dtype, shape, data.join()]),
    ];
    const request: Request = { steps, gives, known, toJSON };
    const invocation = this.#function.bind([Object.fromEntries(feeds)], request);
    if (request.folded) this.#folded.set(invocation.plan, request.folded);
    for (const [name, result] of this.#folded.get(invocation.plan)!) held.set(name, result);
    return invocation;
  }
}

export class Runner {
  readonly #stages = new Map<Block, StageRunner[]>();

  constructor(
    readonly program: Program,
    private readonly store: Store,
  ) {
    this.#prepare(program.main);
  }

  #prepare(block: Block): void {
    const stages = stagesOf(block, this.program).map((stage) => new StageRunner(stage, this.program, this.store));
    this.#stages.set(block, stages);
    for (const { body } of block.steps) if (body) this.#prepare(body);
  }

  /** Whether all of a run is queued before `run` returns. */
  get isOneProgram(): boolean {
    return this.#stages.size === 1 && this.#stages.get(this.program.main)!.length === 1;
  }

  finish(): Promise<void> {
    this.store.life.check();
    return this.store.session.finish();
  }

  /** Of the first program. The others depend on its results. */
  explain(held: Map<string, Held>): string {
    const [first] = this.#stages.get(this.program.main)!;
    const host = new Host(this.program, held);
    const hasLoop = first.hostSteps.some(({ body }) => body);
    const text = hasLoop
      ? ""
      : first.bind(held, new Set(first.hostSteps.filter((step) => host.attempt(step))))?.explain();
    const note = "The rest depends on the data, and is compiled as it runs. `profile` lists all its kernels.\n";
    return (text ?? "0 kernels\n") + (this.isOneProgram ? "" : note);
  }

  /** Gives the block's outputs. `held` has its inputs, and the outer tensors that it reads. */
  async run(block: Block, held: Map<string, Held>, run: Run): Promise<Held[]> {
    const stages = this.#stages.get(block)!;
    const made: Held[] = [];
    const find = (name: string) => held.get(name) ?? this.program.constants.get(name);
    for (const runner of stages) {
      const wanted = wantedOnHost(runner.stage, held);
      if (wanted.length > 0) {
        await Promise.all(wanted.map(async (name) => held.set(name, await fetchKnown(held.get(name)!))));
        if (run.signal) await run.pacer.pause();
      }
      run.signal?.throwIfAborted();

      const [host, done] = [new Host(this.program, held), new Set<Step>()];
      for (const step of runner.hostSteps) {
        if (step.body && host.isTaken(step)) {
          const inputs = step.inputs.map((name, at) => (at < step.body!.inputs.length ? find(name) : held.get(name)));
          const results = await repeat(step, inputs, this, run);
          step.outputs.forEach((name, at) => name && held.set(name, results[at]));
          made.push(...results.filter((result) => !inputs.includes(result)));
        }
        if (step.body || host.attempt(step)) done.add(step);
      }

      const invocation = runner.bind(held, done);
      if (!invocation) continue;
      const isLast = block === this.program.main && runner === stages.at(-1);
      if (run.rows) {
        for (const row of await invocation.profile()) run.rows.push(row);
        if (isLast) return [];
        this.store.life.check();
      }
      const results = isLast
        ? await invocation.run()
        : invocation.keep((copy, output, compiled) => {
            const variable = new Variable(this.store, copy, output, compiled);
            run.kept.add(variable);
            made.push(variable);
            return variable;
          });
      for (const [name, result] of Object.entries(results as Named<Held>)) held.set(name, result);
    }
    const outputs = block.outputs.map((name) => find(name)!);
    run.release(made, outputs);
    return outputs;
  }
}
