// Compiles and queues training steps. `Trainer` is its public face.
import * as check from "../check.js";
import { backendInfo } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { core } from "../core/load.js";
import { Backlog } from "../core/pace.js";
import type { PlanHandle, TrainerHandle, VariableHandle } from "../generated/relaxed.js";
import { type Invocation, TracedFunction } from "../graph/function.js";
import { withRoom } from "../graph/plan.js";
import type { Value } from "../graph/value.js";
import { type Weight, Weights } from "../graph/weights.js";
import type { Network } from "../model/network.js";
import type { Named } from "../types.js";
import { Evaluator } from "./evaluator.js";
import type { Examples } from "./examples.js";
import { type Mode, Objective, type Totals } from "./objective.js";
import type { TrainOptions } from "./options.js";
import { settingsOf } from "./settings.js";

export class Stepper {
  readonly life: Lifetime;
  readonly objective: Objective;
  readonly evaluator: Evaluator;
  readonly optimizer: TrainOptions["optimizer"];
  /** How many steps make one update. */
  readonly accumulate: number;
  /** The model's tensors that a step may change. */
  readonly changing: Weight[];
  readonly state: Weights;
  /** Empty unless several steps make an update. */
  readonly gradientSums: Weights;
  lr: TrainOptions["lr"];
  /** Decides the shuffling, with the number of steps. */
  seed: number;
  /** Made so far, those before a checkpoint included. */
  updates = 0;
  /** Steps since the last update. */
  pending = 0;
  /** Whether a step has left a loss on the device. */
  hasLoss = false;
  readonly #handle: TrainerHandle;
  readonly #step: TracedFunction<Mode & { isTallied: boolean }>;
  readonly #loss: VariableHandle;
  readonly #totals: VariableHandle;
  readonly #backlog: Backlog | undefined;
  /** The bytes of the latest step's batch. */
  #uploaded = 0;
  #health: PlanHandle | undefined;

  constructor(
    readonly network: Network,
    options: TrainOptions,
  ) {
    const { store } = network;
    const settings = settingsOf(options);
    const objective = new Objective(network.design, options);
    const { trainable = () => true } = options;
    const trained = Uint8Array.from(store.weights.list, ({ name, kind }) =>
      Number(kind === "weight" && !!trainable(name)),
    );
    const life = new Lifetime("trainer", network.life);
    const handle = life.setUp(() => life.own(withRoom(() => new core.TrainerHandle(store.handle, settings, trained))));

    this.life = life;
    this.objective = objective;
    this.evaluator = new Evaluator(network, objective, life);
    this.optimizer = options.optimizer;
    this.accumulate = settings.accumulate;
    this.changing = store.weights.list.filter(({ kind }, at) => trained[at] || kind !== "weight");
    this.state = new Weights(life, life.own(handle.state()));
    this.gradientSums = new Weights(life, life.own(handle.gradient_sums()));
    this.lr = options.lr;
    this.seed = store.seed;
    this.#handle = handle;
    this.#loss = life.own(handle.loss());
    this.#totals = life.own(handle.totals());
    this.#step = new TracedFunction(store, life, {
      begin: () => handle.trace(),
      build(trace, values, mode): Named<Value> {
        const { loss, tally } = objective.measure(trace, values, mode);
        return mode.isTallied ? { loss, tally: tally() } : { loss };
      },
      compile: (trace, [loss, tally]) => handle.compile(trace, loss, tally),
    });
    if (store.backend === "cpu") return;
    // Queued steps cannot be called back, so with slow ones an abort would wait long.
    const isSlow = backendInfo(store.backend).software || network.work === Infinity;
    this.#backlog = new Backlog(() => store.session.finish(), isSlow ? 1 : 8);
  }

  /** Taken so far, those before a checkpoint included. */
  get steps(): number {
    return this.updates * this.accumulate + this.pending;
  }

  /** The learning rate of the update that follows this many. */
  rateOf(updates: number): number {
    const { lr } = this;
    return typeof lr === "function" ? check.amount(lr(updates), `what lr gives for step ${updates}`) : lr;
  }

  /** A step that `isTallied` also adds to the totals. */
  bind(batch: Examples, isTallied = false): Invocation {
    return this.#step.bind(batch.feeds(), { ...this.objective.modeFor(batch, true), isTallied });
  }

  /** Takes a step, which `launch` runs. One that is refused changes nothing. */
  step<T>(batch: Examples, isTallied: boolean, launch: (step: Invocation) => T): T {
    const rate = this.rateOf(this.updates);
    const step = this.bind(batch, isTallied);
    this.#handle.set_rate(rate, this.updates + 1);
    const result = launch(step);
    this.#uploaded = step.uploadedBytes;
    if (result instanceof Promise) this.#undoIfRefused(result);
    this.hasLoss = true;
    this.pending += 1;
    if (this.pending < this.accumulate) return result;
    if (this.accumulate > 1) this.#handle.apply_sums();
    this.pending = 0;
    this.updates += 1;
    return result;
  }

  /** A step whose shaders turn out not to compile has not run, and so does not count. */
  #undoIfRefused(verdict: Promise<unknown>): void {
    const { hasLoss, pending, updates, steps } = this;
    verdict.catch(() => {
      if (steps < this.steps) Object.assign(this, { hasLoss, pending, updates });
    });
  }

  /** Resolves when there is room for the next step. */
  room(): Promise<void> | undefined {
    return this.#backlog?.add(this.#uploaded);
  }

  async #read(variable: VariableHandle): Promise<Float32Array> {
    this.life.check();
    const words = await variable.read();
    return new Float32Array(words.buffer, words.byteOffset, words.length);
  }

  async readLoss(): Promise<number> {
    return (await this.#read(this.#loss))[0];
  }

  async readTotals(): Promise<Totals> {
    return [...(await this.#read(this.#totals))] as Totals;
  }

  /** For each of the `changing` tensors as it is at the call, a score that falls as elements turn infinite or NaN. */
  async readHealth(): Promise<Uint32Array> {
    this.life.check();
    const plan = (this.#health ??= this.life.own(this.#handle.compile_health()));
    plan.run();
    return plan.read(0);
  }

  clearTotals(): void {
    this.life.check();
    this.#totals.write(new Uint32Array(4));
  }
}
