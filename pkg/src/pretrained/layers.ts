// Chooses the end of a model, for a trainer's `trainable`.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Loaded } from "./load.js";

/** Weights are listed in the order of their use, so the last layers and the head are the end of that list. */
export function lastLayers({ architecture, network, folders }: Loaded, count: number): (name: string) => boolean {
  architecture.checkLayersKnown("lastLayers");
  const { layer, head } = architecture.outline;
  const names = network.store.weights.list.map(({ name }) => name);
  const numberOf = (name: string) => (name.startsWith(layer) ? parseInt(name.slice(layer.length)) : NaN);
  const numbers = [...new Set(names.map(numberOf))].filter(Number.isInteger);
  check.expect(check.whole(count, "the count") <= numbers.length, "the count", `at most ${numbers.length}`, count);

  const isInHead = (name: string) => [...head, ...folders].some((part) => name.startsWith(`${part}.`));
  const first = names.findIndex(count > 0 ? (name) => numberOf(name) === numbers.at(-count) : isInHead);
  if (first < 0) throw new RlxError("unsupported", "this model has no head: the option labels gives it one");
  const chosen = new Set(names.slice(first));
  return (name) => chosen.has(name);
}
