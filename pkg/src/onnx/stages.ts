// Cuts a graph wherever the host must see a result of the device's before it can go on. Most graphs are one stage.
import { type Block, type Step, knownReadsOf, readsOf } from "./call.js";
import { Level } from "./needs.js";
import type { Program } from "./program.js";

/** First the host runs those of its steps that it can, and then the rest are one program. */
export interface Stage {
  steps: Step[];
  /** The results that a later stage reads, or that are the block's outputs. */
  gives: Set<string>;
  /** The tensors that some later stage reads back to the host, if they are small. */
  fetched: Set<string>;
}

/** The stage of a tensor that is there before the first. */
const BEFORE = -1;

const emptyStage = (): Stage => ({ steps: [], gives: new Set(), fetched: new Set() });

/** What the host has to have before it runs a step. A Loop's body finds the stored tensors by itself. */
function awaitedBy(step: Step, { levels }: Program): string[] {
  if (step.host !== "always") return knownReadsOf(step).filter((name) => levels.get(name) === Level.Computed);
  return readsOf({ ...step, inputs: step.inputs.slice(0, step.body?.inputs.length) });
}

/** Sets the `host` of the steps that the host may run. That saves compiling for each new number of results. */
function markHostSteps(stages: Stage[], isBody: boolean, { levels }: Program): void {
  const selected = new Set<string>();
  stages.forEach(({ steps }, number) => {
    for (const step of steps) {
      const { folds, selects, unread } = step.operator;
      const follows = folds && step.inputs.some((name, at) => at !== unread && selected.has(name));
      const isGiven = step.needed && levels.get(step.outputs[0]) === Level.Given;
      if (follows) step.host ??= "follows";
      else if (folds && (isBody || number > 0 || isGiven)) step.host ??= "may";
      if (follows || (selects && step.host === "always")) step.outputs.forEach((name) => selected.add(name));
    }
  });
}

/** Each step goes in the earliest stage that it can. */
export function stagesOf(block: Block, program: Program): Stage[] {
  const stages = [emptyStage()];
  const stageOf = new Map<string, number>();
  const isOnDevice = (name: string) => program.derived.has(name) || program.weights.has(name);
  for (const step of block.steps) {
    let number = 0;
    for (const name of readsOf(step)) {
      number = Math.max(number, (stageOf.get(name) ?? BEFORE) + Number(step.host === "always"));
    }
    for (const name of awaitedBy(step, program)) {
      // Any stage can make these, so the first does it for the host.
      if (isOnDevice(name)) stages[0].gives.add(name);
      number = Math.max(number, (isOnDevice(name) ? 0 : (stageOf.get(name) ?? BEFORE)) + 1);
    }
    for (const name of readsOf(step)) {
      const from = stageOf.get(name) ?? number;
      if (from < number) stages[from].gives.add(name);
    }
    while (stages.length <= number) stages.push(emptyStage());
    stages[number].steps.push(step);
    for (const name of step.outputs) if (name) stageOf.set(name, number);
  }
  for (const name of block.outputs) {
    if (stageOf.has(name)) stages[stageOf.get(name)!].gives.add(name);
    else if (isOnDevice(name) || program.constants.has(name)) stages.at(-1)!.gives.add(name);
  }
  markHostSteps(stages, block !== program.main, program);
  stages.forEach(({ steps }, number) => {
    for (const { inputs } of steps.filter(({ host, body }) => host && host !== "may" && !body)) {
      for (const name of inputs) if (stageOf.get(name)! < number) stages[stageOf.get(name)!].fetched.add(name);
    }
  });
  return stages;
}
