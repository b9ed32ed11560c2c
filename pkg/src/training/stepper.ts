// Compiles and queues training steps and evaluations. `Trainer` is its public face.
import * as check from "../check.js";
import { backendInfo } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { Backlog } from "../core/pace.js";
import { Plan, PlanCache, signature } from "../core/plan.js";
import { RlxError } from "../errors.js";
import type { TrainerHandle, VariableHandle } from "../generated/relaxed.js";
import { Graph } from "../graph/graph.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { type Given, cast, checkTensor, rowsOf, sizeOf } from "../tensor.js";
import type { Tensor } from "../types.js";
import type { Network } from "./network.js";
import { type Dataset, type Metrics, type TrainOptions, optimizerSettings } from "./options.js";
import { Weights } from "./weights.js";

export interface Examples {
  x: Given;
  y: Given;
  count: number;
}

/** In the core's order. The two sums are over the examples of metered steps. */
const METERS = ["loss", "lossSum", "hitSum"] as const;

const WHOLE_ELEMENTS = 1 << 24;

export class Stepper {
  readonly life: Lifetime;
  readonly optimizer: TrainOptions["optimizer"];
  readonly state: Weights;
  readonly hasAccuracy: boolean;
  lr: number;
  /** Decides the shuffling, with `steps`. */
  seed: number;
  /** Taken so far, those before a checkpoint included. */
  steps = 0;
  /** Whether a step has left a loss on the device. */
  hasLoss = false;
  /** How many classes the cross-entropy has, once it has been traced. */
  classes: number | undefined;
  readonly #handle: TrainerHandle;
  readonly #loss: TrainOptions["loss"];
  readonly #plans: PlanCache;
  readonly #meters: VariableHandle[];
  readonly #backlog: Backlog | undefined;

  constructor(
    readonly network: Network,
    options: TrainOptions,
  ) {
    const settings = optimizerSettings(options);
    const { trainable = () => true } = options;
    const trained = Uint8Array.from(network.weights.list, ({ name, kind }) =>
      Number(kind === "weight" && !!trainable(name)),
    );
    const life = (this.life = new Lifetime("trainer", network.life));
    this.#handle = life.setUp(() => life.own(network.handle.trainer(options.optimizer, settings, trained)));
    this.#meters = METERS.map((_, at) => life.own(this.#handle.meter(at)));
    this.#plans = life.own(new PlanCache());
    this.#loss = options.loss;
    this.state = new Weights(life, this.#handle, this.#handle.weights());
    this.hasAccuracy = options.loss === "crossEntropy" || options.loss === "binaryCrossEntropy";
    [this.optimizer, this.lr, this.seed] = [options.optimizer, options.lr, network.seed];
    if (network.backend === "cpu") return;
    this.#backlog = new Backlog(() => network.session.finish(), backendInfo(network.backend).software ? 1 : 8);
  }

  checkExamples(data: Dataset, name = "the data"): Examples {
    this.life.check();
    const [x, y] = [this.network.checkBatch(check.record(data, name).x), checkTensor(data.y, "y", true)];
    if (x.shape[0] !== y.shape[0]) {
      const shapes = `x ${check.show(x.shape)} and y ${check.show(y.shape)}`;
      throw new RlxError("shape", `${shapes} must have the same number of examples on their first axis`);
    }
    if (x.shape[0] === 0) throw new RlxError("argument", `${name} has no examples`);
    return { x, y, count: x.shape[0] };
  }

  inputs({ x, y }: { x: Given; y: Given }): Tensor[] {
    return [this.network.castInput(x), cast(y, "y")];
  }

  #measure(trace: Trace, [x, y]: Value[], training: boolean, scored: boolean): { loss: Value; hits?: Value } {
    const [output, kind] = [this.network.forward(trace, [x], training), this.#loss];
    const loss = typeof kind === "function" ? kind(output, y, new Graph(trace)) : output[kind](y);
    this.life.check();
    trace.node(loss, "the loss");
    if (sizeOf(loss.shape) !== 1)
      throw new RlxError("shape", `the loss must be a scalar, not ${check.show(loss.shape)}`);
    if (kind === "crossEntropy") this.classes = output.shape.at(-1);
    if (!scored || !this.hasAccuracy) return { loss };
    const hits = trace.handle.hits(trace.node(output, ""), trace.node(y, ""), kind === "binaryCrossEntropy");
    return { loss, hits: trace.value(hits) };
  }

  /** A `metered` step also adds to the sums. */
  plan(inputs: Tensor[], metered = false): Plan {
    this.life.check();
    return this.#plans.get((metered ? "fit" : "step") + signature(inputs), () =>
      Trace.run(this.#handle.trace(), undefined, (trace) => {
        const { loss, hits } = this.#measure(
          trace,
          inputs.map((input) => trace.input(input)),
          true,
          metered,
        );
        const examples = metered ? inputs[0].shape[0] : 0;
        return new Plan(
          this.#handle.compile(trace.handle, trace.node(loss, ""), examples, hits && trace.node(hits, "")),
        );
      }),
    );
  }

  /** `launch` runs the plan, whose inputs have been written. */
  step<T>(inputs: Tensor[], metered: boolean, launch: (plan: Plan) => T): T {
    const plan = this.plan(inputs, metered).write(inputs);
    this.#handle.set_rate(this.lr, this.steps + 1);
    const result = launch(plan);
    [this.steps, this.hasLoss] = [this.steps + 1, true];
    return result;
  }

  /** Resolves when there is room for the next step. */
  room(): Promise<void> | undefined {
    return this.#backlog?.add();
  }

  async read(meter: (typeof METERS)[number]): Promise<number> {
    this.life.check();
    const words = await this.#meters[METERS.indexOf(meter)].read();
    return new Float32Array(words.buffer, words.byteOffset, 1)[0];
  }

  clearSums(): void {
    this.life.check();
    for (const meter of this.#meters.slice(1)) meter.write(new Uint32Array(1));
  }

  async evaluate({ x, y, count }: Examples): Promise<Metrics> {
    const { network } = this;
    // A custom loss need not be a mean over the examples, so it gets all of them at once where they fit.
    const whole = typeof this.#loss === "function" && count * network.largest <= WHOLE_ELEMENTS;
    const rows = whole ? count : network.pieceRows;
    const measure = (trace: Trace, inputs: Value[]) => this.#measure(trace, inputs, false, true);
    const run = async (start: number) => {
      this.life.check();
      const inputs = this.inputs({ x: rowsOf(x, start, rows), y: rowsOf(y, start, rows) });
      const results = await network.plan("evaluate", inputs, measure, this.#plans).run(inputs);
      return results.map(({ data }) => data[0] * inputs[0].shape[0]);
    };
    const length = Math.ceil(count / rows);
    const pieces = await Promise.all(Array.from({ length }, (_, at) => run(at * rows)));
    const sum = (at: number) => pieces.reduce((total, piece) => total + piece[at], 0);
    return this.metrics(sum(0), sum(1), count);
  }

  metrics(lossSum: number, hitSum: number, count: number): Metrics {
    const loss = lossSum / count;
    // Rounding can carry a perfect score past 1.
    return this.hasAccuracy ? { loss, accuracy: Math.min(hitSum / count, 1) } : { loss };
  }
}
