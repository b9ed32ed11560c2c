// Runs a graph a stage at a time.
import { Pacer } from "../core/pace.js";
import type { Store } from "../graph/store.js";
import { Variable } from "../graph/variable.js";
import type { Named, ProfileRow } from "../types.js";
import type { Block, Step } from "./call.js";
import { type Held, fetchKnown } from "./held.js";
import { Host, wantedOnHost } from "./host.js";
import { repeat } from "./loops.js";
import { unpack } from "./parcels.js";
import type { Program } from "./program.js";
import { StageProgram } from "./stage-program.js";
import { stagesOf } from "./stages.js";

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

export class Runner {
  readonly #stages = new Map<Block, StageProgram[]>();

  constructor(
    readonly program: Program,
    private readonly store: Store,
  ) {
    this.#prepare(program.main);
  }

  #prepare(block: Block): void {
    const stages = stagesOf(block, this.program).map((stage) => new StageProgram(stage, this.program, this.store));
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
      : first.bind(held, new Set(first.hostSteps.filter((step) => host.attempt(step))))?.invocation.explain();
    const note = "The rest depends on the data, and is compiled as it runs. `profile` lists all its kernels.\n";
    return (text ?? "0 kernels\n") + (this.isOneProgram ? "" : note);
  }

  /** Gives the block's outputs. `held` has its inputs, and the outer tensors that it reads. */
  async run(block: Block, held: Map<string, Held>, run: Run): Promise<Held[]> {
    const stages = this.#stages.get(block)!;
    const made: Held[] = [];
    const find = (name: string) => held.get(name) ?? this.program.constants.get(name);
    for (const part of stages) {
      const wanted = wantedOnHost(part.stage, held);
      if (wanted.length > 0) {
        await Promise.all(wanted.map(async (name) => held.set(name, await fetchKnown(held.get(name)!))));
        if (run.signal) await run.pacer.pause();
      }
      run.signal?.throwIfAborted();

      const [host, done] = [new Host(this.program, held), new Set<Step>()];
      for (const step of part.hostSteps) {
        if (step.body && host.isTaken(step)) {
          const inputs = step.inputs.map((name, at) => (at < step.body!.inputs.length ? find(name) : held.get(name)));
          const results = await repeat(step, inputs, this, run);
          step.outputs.forEach((name, at) => name && held.set(name, results[at]));
          made.push(...results.filter((result) => !inputs.includes(result)));
        }
        if (step.body || host.attempt(step)) done.add(step);
      }

      const bound = part.bind(held, done);
      if (!bound) continue;
      const { invocation, parcels } = bound;
      const isLast = block === this.program.main && part === stages.at(-1);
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
      if (parcels.length > 0) await Promise.all(parcels.map((parcel) => unpack(parcel, held)));
    }
    const outputs = block.outputs.map((name) => find(name)!);
    run.release(made, outputs);
    return outputs;
  }
}
