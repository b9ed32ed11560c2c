// Losses, for a model that gives one as an output. They follow src/ops/loss.rs.
import type { Reduction } from "../../graph/attributes.js";
import { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import type { Compositions } from "./table.js";

function reduced(terms: Value, reduction: Reduction): Value {
  return reduction === "none" ? terms : terms[reduction]();
}

const errorOf = (x: Value, targets: Value) => x.cast("f32").sub(targets);

export const LOSSES: Compositions = {
  mseWith: (_, [x, targets], { reduction }) => reduced(errorOf(x, targets).square(), reduction),
  l1: (_, [x, targets], { reduction }) => reduced(errorOf(x, targets).abs(), reduction),
  huber(trace, [x, targets], { delta, reduction }) {
    const size = errorOf(x, targets).abs();
    const terms = new Graph(trace).where(size.lt(delta), size.square().mul(0.5), size.sub(delta / 2).mul(delta));
    return reduced(terms, reduction);
  },

  binaryCrossEntropyWith(_, [logits, targets, posWeight], { reduction }) {
    const x = logits.cast("f32");
    const tail = x.abs().neg().exp().log1p();
    const terms = x.relu().sub(x.mul(targets)).add(tail);
    const extra = posWeight?.sub(1).mul(targets).mul(x.neg().relu().add(tail));
    return reduced(extra ? terms.add(extra) : terms, reduction);
  },

  crossEntropyWith(trace, [logits, labels, weight], { labelSmoothing, ignoreIndex, reduction }) {
    const g = new Graph(trace);
    const classes = logits.shape.at(-1)!;
    const weighted = weight ? logits.logSoftmax().mul(weight) : logits.logSoftmax();
    const termsOf = (ofLabels: Value) => {
      const own = ofLabels.sum(-1).neg();
      return labelSmoothing > 0 ? own.mul(1 - labelSmoothing).sub(weighted.mean(-1).mul(labelSmoothing)) : own;
    };
    if (labels.shape.length === logits.shape.length) return reduced(termsOf(weighted.mul(labels)), reduction);

    const numbers = labels.cast("i32");
    const counts = ignoreIndex === undefined ? numbers.eq(numbers) : numbers.ne(ignoreIndex);
    const isLabel = numbers.unsqueeze(-1).eq(g.arange(classes));
    const terms = g.where(counts, termsOf(g.where(isLabel, weighted, 0)), 0);
    if (reduction !== "mean") return reduced(terms, reduction);
    return terms.sum().div((weight ? g.where(counts, isLabel.mul(weight).sum(-1), 0) : counts).sum());
  },
};
