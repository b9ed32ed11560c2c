// Logits to scores, as transformers' pipelines make them.
import type { Scored } from "../types.js";
import type { Loaded } from "./load.js";

export function softmax(logits: ArrayLike<number>): number[] {
  const list = Array.from(logits);
  const largest = list.reduce((most, logit) => Math.max(most, logit));
  const weights = list.map((logit) => Math.exp(logit - largest));
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

export function problemOf({ architecture }: Loaded): string | undefined {
  return architecture.hasNewHead ? undefined : architecture.config.problem_type;
}

/** Every label, best first. */
export function scored(loaded: Loaded, logits: ArrayLike<number>): Scored[] {
  const { labels } = loaded;
  const problem = problemOf(loaded);
  let scores: number[];
  if (problem === "regression") scores = Array.from(logits);
  else if (problem !== "multi_label_classification" && labels.length > 1) scores = softmax(logits);
  else scores = Array.from(logits, (logit) => 1 / (1 + Math.exp(-logit)));
  return labels.map((label, at) => ({ label, score: scores[at] })).sort((a, b) => b.score - a.score);
}
