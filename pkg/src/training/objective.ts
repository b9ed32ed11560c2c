// Traces a batch's loss, and its share of the metrics.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { type Checked, isStored } from "../graph/feed.js";
import { Graph } from "../graph/graph.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { type Design, forward } from "../model/design.js";
import { isNamed, itemsOf } from "../some.js";
import { sizeOf } from "../tensor.js";
import type { Named, Some } from "../types.js";
import type { Examples } from "./examples.js";
import type { Metrics, TrainOptions } from "./options.js";

const LOSSES = ["crossEntropy", "binaryCrossEntropy", "mse", "l1", "huber"] as const;

/** Sums over batches, in the order of `Tally` in src/nn/tally.rs. */
export type Totals = [weightedLoss: number, weight: number, rightAnswers: number, answers: number];

export function sumTotals(parts: Totals[]): Totals {
  return [0, 1, 2, 3].map((at) => parts.reduce((total, part) => total + part[at], 0)) as Totals;
}

/** The label that a cross-entropy leaves out. */
const IGNORED = -100;

/** What a loss's graph depends on, besides the shapes. */
export interface Mode {
  training: boolean;
  /** Whether a label may be ignored. Counting those that are not costs a kernel. */
  mayIgnore: boolean;
}

export interface Measured {
  loss: Value;
  /** Adds the batch's tally to the graph: its loss, and then the other three of the totals. */
  tally(): Value;
}

type Loss = TrainOptions<Some<Value>, Some<Value>, Some<Value> | undefined>["loss"];

export class Objective {
  readonly isCustom: boolean;
  readonly #loss: Loss;
  readonly #classWeights: number[] | undefined;
  readonly #labelSmoothing: number;

  constructor(
    private readonly design: Design,
    { loss, classWeights, labelSmoothing }: TrainOptions,
  ) {
    this.isCustom = typeof loss === "function";
    if (!this.isCustom) check.oneOf(loss, "loss, unless it is a function,", LOSSES);
    for (const [name, value] of Object.entries({ classWeights, labelSmoothing })) {
      if (value === undefined || loss === "crossEntropy") continue;
      throw new RlxError("argument", `${name} needs the loss "crossEntropy"; in a custom loss, pass it to the method`);
    }
    this.#loss = loss as Loss;
    this.#labelSmoothing = check.amount(labelSmoothing ?? 0, "labelSmoothing");
    check.expect(this.#labelSmoothing <= 1, "labelSmoothing", "from 0 to 1", labelSmoothing);
    if (classWeights === undefined) return;
    this.#classWeights = check
      .list(classWeights, "classWeights")
      .map((each) => check.amount(each, "each of classWeights"));
  }

  modeFor({ y }: Examples, training: boolean): Mode {
    const hasIgnored = (labels: Checked) => isStored(labels) || labels.data.includes(IGNORED);
    return { training, mayIgnore: this.#loss === "crossEntropy" && itemsOf(y ?? {}).some(hasIgnored) };
  }

  /** `values` are the inputs by name, and then the targets if there are any. */
  measure(trace: Trace, values: Some<Value>[], { training, mayIgnore }: Mode): Measured {
    const inputs = values[0] as Named<Value>;
    const target: Some<Value> | undefined = values[1];
    const output = forward(this.design, trace, inputs, training);
    const kind = this.#loss;
    trace.handle.begin_loss();
    if (typeof kind === "function") {
      // A loss for one input may have a fourth parameter of its own, with a default, which `length` leaves out.
      const bare = kind.length === 3 ? undefined! : inputs.x;
      const loss = kind(output, target, new Graph(trace), this.design.signature.isBare ? bare : inputs);
      trace.node(loss, "the loss");
      if (sizeOf(loss.shape) !== 1) {
        throw new RlxError("shape", `the loss must be a scalar, not ${check.show(loss.shape)}`);
      }
      const terms = Object.values(inputs)[0].shape[0];
      return { loss, tally: () => this.design.tally?.(loss) ?? trace.add("tallyMean", [loss], { terms }) };
    }

    if (target === undefined) throw new RlxError("argument", `the loss "${kind}" needs targets, y`);
    if (isNamed(output) || isNamed(target)) {
      throw new RlxError(
        "argument",
        `the loss "${kind}" takes one output and one target: for several, give a function`,
      );
    }
    if (kind === "crossEntropy") return this.#crossEntropy(trace, output, target, mayIgnore ? IGNORED : undefined);
    const loss = output[kind](target);
    if (kind === "binaryCrossEntropy") {
      return { loss, tally: () => trace.add("tallyBinary", [loss, output, target], {}) };
    }
    return { loss, tally: () => trace.add("tallyMean", [loss], { terms: sizeOf(output.shape) }) };
  }

  #crossEntropy(trace: Trace, logits: Value, labels: Value, ignoreIndex?: number): Measured {
    const data = this.#classWeights;
    const classes = logits.shape.at(-1);
    if (data && data.length !== classes) {
      throw new RlxError("shape", `classWeights has ${data.length} values, but the model gives ${classes} classes`);
    }
    const weight = data && new Graph(trace).constant({ data, shape: [data.length] });
    const settings = { labelSmoothing: this.#labelSmoothing, ignoreIndex, reduction: "mean" } as const;
    const loss = trace.add("crossEntropyWith", [logits, labels, weight], settings);
    return { loss, tally: () => trace.add("tallyClasses", [loss, logits, labels, weight], { ignoreIndex }) };
  }

  metrics([weightedLoss, weight, rightAnswers, answers]: Totals): Metrics {
    const loss = weightedLoss / weight;
    if (this.#loss !== "crossEntropy" && this.#loss !== "binaryCrossEntropy") return { loss };
    // Rounding can carry a perfect score past 1.
    return { loss, accuracy: Math.min(rightAnswers / answers, 1) };
  }
}
