// What a Model and a Bert stand on: named weights on a device, and a forward function to trace against them.
import * as check from "../check.js";
import { chooseBackend, numberOf } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { core } from "../core/load.js";
import { type Plan, PlanCache, signature } from "../core/plan.js";
import { RlxError } from "../errors.js";
import type { Blueprint, ModelHandle, SessionHandle } from "../generated/relaxed.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { type Given, cast, checkShape, checkTensor, isIntegerType, sameShape } from "../tensor.js";
import type { Backend, DType, LoadOptions, Options, Tensor, TensorLike } from "../types.js";
import { type Layers, layersOf } from "./layers.js";
import { Weights } from "./weights.js";

export type Forward = (x: Value, nn: Layers) => Value;

/** Elements in the largest tensor of one piece of a large batch. The CPU's suits its caches. */
const PIECE_ELEMENTS: Record<Backend, number> = { cpu: 1 << 21, webgpu: 1 << 24, webgl: 1 << 22 };
const MOST_PIECE_ROWS = 1024;

interface Design {
  /** One example's shape. Without it, the architecture checks its own inputs. */
  input?: number[];
  integer?: boolean;
  /** Without it, the blueprint has the forward function. */
  forward?: Forward;
  /** Whether the weights will come from a file, stored as the options say. */
  pretrained?: boolean;
}

function halfFlags(blueprint: Blueprint, { precision = "f32", policy }: LoadOptions): Uint8Array {
  const isHalf = (given: unknown, name: string) => check.oneOf(given, name, ["f32", "f16"]) === "f16";
  const usual = isHalf(precision, "precision");
  if (policy !== undefined) check.callback(policy, "policy");
  return Uint8Array.from(blueprint.weights(), ([name]) => {
    const chosen = policy?.(name);
    // A fresh weight is there to be trained.
    return Number(
      chosen === undefined ? usual && !blueprint.is_fresh(name) : isHalf(chosen, `the policy for "${name}"`),
    );
  });
}

export class Network {
  readonly life = new Lifetime("model");
  readonly backend: Backend;
  readonly seed: number;
  readonly session: SessionHandle;
  readonly handle: ModelHandle;
  readonly weights: Weights;
  readonly plans = this.life.own(new PlanCache());
  /** Arithmetic operations for one example. */
  readonly work: number;
  /** Elements in the largest tensor, for one example. */
  readonly largest: number;
  /** How many examples of a large batch run at once. */
  readonly pieceRows: number;

  /** Frees the blueprint. */
  constructor(
    blueprint: Blueprint,
    options: LoadOptions,
    readonly design: Design,
  ) {
    try {
      this.work = blueprint.work();
      this.backend = chooseBackend(check.record(options, "the options"), this.work);
      this.seed = check.seed(options.seed);
      this.largest = blueprint.largest();
      const rows = 2 ** Math.floor(Math.log2(PIECE_ELEMENTS[this.backend] / this.largest));
      this.pieceRows = Math.max(1, Math.min(rows, MOST_PIECE_ROWS));
      const half = design.pretrained ? halfFlags(blueprint, options) : new Uint8Array();
      this.session = this.life.own(new core.SessionHandle(numberOf(this.backend), this.seed));
      this.handle = this.life.own(blueprint.build(this.session, half, design.pretrained ?? false));
      this.weights = new Weights(this.life, this.handle, blueprint.weights());
    } catch (error) {
      this.dispose();
      throw error;
    } finally {
      blueprint.free();
    }
  }

  static ofFunction(forward: Forward, options: Options & { input: number[]; dtype?: DType }): Network {
    const input = checkShape(check.record(options, "the options").input, "input, the shape of one example,");
    const integer = isIntegerType(options.dtype ?? "f32");
    const [blueprint, examples] = [new core.Blueprint(), 2];
    try {
      // A function may use some weights in one mode only.
      for (const training of [true, false]) {
        Trace.run(blueprint.survey(training), undefined, (trace) => {
          const x = trace.value(trace.handle.input(Uint32Array.of(examples, ...input), integer));
          trace.node(forward(x, layersOf(trace, training)), "the model's result");
          blueprint.learn(trace.handle, examples);
        });
      }
    } catch (error) {
      blueprint.free();
      throw error;
    }
    return new Network(blueprint, options, { input, integer, forward });
  }

  /** The same weights under another forward function. It has plans of its own, and is disposed with this network. */
  sharing(design: Design): Network {
    const life = new Lifetime("model", this.life);
    const own = { life, design, plans: life.own(new PlanCache()), weights: this.weights.within(life) };
    return Object.assign(Object.create(this), own);
  }

  forward(trace: Trace, inputs: Value[], training: boolean): Value {
    const { forward } = this.design;
    if (!forward) return trace.value(this.handle.forward(trace.handle, trace.nodes(inputs, "the inputs")));
    const output = forward(inputs[0], layersOf(trace, training));
    this.life.check();
    trace.node(output, "the model's result");
    return output;
  }

  /** The plan, in evaluation mode, that `build` makes for these inputs. `purpose` tells one `build` from another. */
  plan(
    purpose: string,
    inputs: Tensor[],
    build: (trace: Trace, inputs: Value[]) => Record<string, Value>,
    cache = this.plans,
  ): Plan {
    this.life.check();
    return cache.get(purpose + signature(inputs), () =>
      Trace.run(this.handle.trace(), undefined, (trace) =>
        trace.compile(
          build(
            trace,
            inputs.map((input) => trace.input(input)),
          ),
        ),
      ),
    );
  }

  /** A batch of this model's examples. */
  checkBatch(x: TensorLike): Given {
    this.life.check();
    const [batch, { input }] = [checkTensor(x, "x", true), this.design];
    if (batch.shape.length === 0 || (input && !sameShape(batch.shape.slice(1), input))) {
      const expected = ["batch", ...(input ?? ["..."])].join(", ");
      throw new RlxError("shape", `x has shape ${check.show(batch.shape)}, but the model takes [${expected}]`);
    }
    return batch;
  }

  castInput(x: Given): Tensor {
    return cast(x, "x", this.design.integer ?? false);
  }

  /** Takes one tensor of a pretrained model's file. */
  loadTensor(name: string, dtype: string, shape: number[], bytes: Uint8Array): void {
    this.life.check();
    this.handle.load(name, dtype, Uint32Array.from(shape), bytes);
  }

  finishLoading(): void {
    this.life.check();
    this.handle.finish_loading();
  }

  dispose(): void {
    this.life.dispose();
  }
}
