// The device's share of a stage, which is traced and compiled once for each set of shapes and settings.
import { type Invocation, TracedFunction } from "../graph/function.js";
import type { Plan } from "../graph/plan.js";
import type { Store } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import type { Named, Tensor } from "../types.js";
import { type Operand, type Step, Tracing, knownReadsOf, readsOf } from "./call.js";
import { type Held, toFeed, toKnown } from "./held.js";
import { Known } from "./known.js";
import { type Parcel, pack } from "./parcels.js";
import type { Program } from "./program.js";
import type { Stage } from "./stages.js";
import { Translation } from "./translate.js";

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

/** What a trace found, which is kept with its plan. */
interface Findings {
  /** The results that turned out to need no device. */
  folded: Map<string, Known>;
  parcels: Parcel[];
}

/** One call's work, as a traced function's setting. */
interface Request {
  steps: Step[];
  gives: string[];
  known: Map<string, Known>;
  /** Set if it is traced. */
  findings?: Findings;
  /** What tells one plan from another. Values are text, since JSON has no infinity. */
  toJSON(): unknown;
}

export class StageProgram {
  readonly hostSteps: Step[];
  readonly #whole: Work;
  readonly #function: TracedFunction<Request>;
  readonly #findings = new WeakMap<Plan, Findings>();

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
        const values = new Map<string, Value>();
        const folded = new Map<string, Known>();
        for (const name of request.gives.filter((given) => translation.has(given))) {
          const result = translation.find(name);
          if (result instanceof Known) folded.set(name, result);
          else values.set(name, translation.value(name));
        }
        request.findings = { folded, parcels: pack(translation.tracing.g, values, stage.fetched) };
        return Object.fromEntries(values);
      },
    });
  }

  /** Compiles what the host has not `done`, if anything is still to give. `held` gains the results that are known. */
  bind(held: Map<string, Held>, done: Set<Step>): { invocation: Invocation; parcels: Parcel[] } | undefined {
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
    if (request.findings) this.#findings.set(invocation.plan, request.findings);
    const { folded, parcels } = this.#findings.get(invocation.plan)!;
    for (const [name, result] of folded) held.set(name, result);
    return { invocation, parcels };
  }
}
