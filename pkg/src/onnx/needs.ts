// Finds the tensors that decide a shape or a branch, whose values must be known while tracing, and where they come from.
import { type Block, type Step, knownReadsOf } from "./call.js";

/** How late a tensor's values can be known. */
export const enum Level {
  /** From constants and shapes, while tracing. */
  Fixed,
  /** From data that is on the host, through operators that the host can run. */
  Given,
  /** Only once the device has run, and they have been read back. */
  Computed,
}

/** `levels` has those of the steps' inputs, and gains the rest. */
function markLevels(steps: Step[], levels: Map<string, Level>): void {
  for (const step of steps) {
    const { known = [], unread, folds, selects } = step.operator;
    let level = folds ? Level.Fixed : Level.Computed;
    step.inputs.forEach((name, at) => {
      if (!name || at === unread) return;
      const isOnHost = known.includes(at);
      level = Math.max(level, Math.min(levels.get(name)!, isOnHost ? Level.Given : Level.Computed));
      if (selects && isOnHost && levels.get(name) !== Level.Fixed) step.host = "always";
    });
    // A Loop may leave its results on the device.
    if (step.host && !step.body) level = Level.Given;
    if (step.body) {
      step.host = "always";
      for (const name of step.body.inputs) levels.set(name, Level.Given);
      markLevels(step.body.steps, levels);
    }
    for (const name of step.outputs) levels.set(name, level);
  }
}

function markNeeded(steps: Step[], levels: Map<string, Level>, needed: Set<string>): void {
  for (const step of steps.toReversed()) {
    if (step.body) markNeeded(step.body.steps, levels, needed);
    const canFold = !step.host && levels.get(step.outputs.find(Boolean)!) !== Level.Computed;
    step.needed = canFold && step.outputs.some((name) => needed.has(name));
    for (const name of knownReadsOf(step)) {
      if (!step.host || levels.get(name) === Level.Fixed) needed.add(name);
    }
  }
}

/**
 * Sets each step's `needed`, and the `host` of those that always run there. `levels` has those of the graph's inputs and
 * stored tensors, and gains all the others.
 */
export function findNeeds({ steps }: Block, levels: Map<string, Level>): Set<string> {
  const needed = new Set<string>();
  markLevels(steps, levels);
  markNeeded(steps, levels, needed);
  return needed;
}
