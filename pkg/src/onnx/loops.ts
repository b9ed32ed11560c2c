// Loop. `run` repeats its body's programs, and a Model's trace unrolls it.
import { show } from "../check.js";
import { Backlog } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { sameShape } from "../tensor.js";
import type { DType } from "../types.js";
import { type Block, type Call, type Operand, type Step, dtypeOf, expectShape } from "./call.js";
import { type Held, fetchKnown } from "./held.js";
import { Known } from "./known.js";
import { isTrue, onlyElement } from "./operators/control.js";
import type { Program } from "./program.js";
import type { Run, Runner } from "./runner.js";
import { type Translation, cannotTrain, within } from "./translate.js";

/** Of all the Loops in one run together, unless the option maxIterations says otherwise. */
export const MOST_ITERATIONS = 10_000;

const scalar = (value: number) => Known.of([value], "i32", []);

const tripsOf = (count?: Known) => (count ? onlyElement(count, "the trip count") : Infinity);

/** Whether the body's condition is the one that it was given, or a constant that is true. */
function neverBreaks({ steps, inputs, outputs }: Block, { derived, constants }: Program): boolean {
  let [name] = outputs;
  for (let step; (step = derived.get(name) ?? steps.find((each) => each.outputs[0] === name))?.op === "Identity";) {
    [name] = step!.inputs;
  }
  return name === inputs[1] || constants.get(name)?.data[0] === 1;
}

/** A scan output after no iteration. Sizes that the file leaves open are 0. */
function emptyScan(stated: Block["stated"][number] = [], dtype: DType): Known {
  return Known.of([], dtype, [0, ...stated.map((size) => (typeof size === "number" ? size : 0))]);
}

function stacked(parts: Known[]): Known {
  const odd = parts.find(({ shape }) => !sameShape(shape, parts[0].shape));
  expectShape(!odd, `a scan output is ${show(parts[0].shape)} in one iteration and ${show(odd?.shape)} in another`);
  const rows = parts.map((part) => part.reshape([1, ...part.shape]));
  return Known.concat(rows, 0);
}

/** The results: first the values that are carried from one iteration to the next, and then each scan output, stacked. */
function resultsOf<T>({ body, types }: Step, carried: T[], scans: T[][], stack: (parts: T[]) => T): (T | Known)[] {
  const finish = (parts: T[], at: number) =>
    parts.length > 0 ? stack(parts) : emptyScan(body!.stated[1 + at], dtypeOf(types[at]));
  return [...carried, ...scans.map((parts, at) => finish(parts, carried.length + at))];
}

const noScans = <T>({ inputs, outputs }: Block) => outputs.slice(inputs.length - 1).map((): T[] => []);

export function unroll(call: Call, translation: Translation): Operand[] {
  const body = call.step.body!;
  const known = (operand: Operand | undefined, name: string) => {
    if (operand && !(operand instanceof Known)) throw cannotTrain(`${name} decides how often it runs`);
    return operand;
  };
  const trips = tripsOf(known(call.inputs[0], "its trip count"));
  const scans = noScans<Operand>(body);
  const steps = body.steps.map((step) => ({ ...step, guards: [...call.step.guards, ...step.guards] }));
  let condition = known(call.inputs[1], "its condition") ?? scalar(1);
  let carried = call.inputs.slice(2, body.inputs.length) as Operand[];
  for (let trip = 0; trip < trips && isTrue(condition); trip++) {
    if (++translation.iterations > MOST_ITERATIONS) {
      throw new RlxError("limit", `a Model's loops are unrolled, and may have ${MOST_ITERATIONS} iterations in all`);
    }
    [scalar(trip), condition, ...carried].forEach((operand, at) => translation.tensors.set(body.inputs[at], operand));
    translation.runAll(steps);
    const [next, ...results] = body.outputs.map((name) => translation.find(name));
    condition = known(next, "its condition")!;
    carried = results.slice(0, carried.length);
    scans.forEach((parts, at) => parts.push(results[carried.length + at]));
  }
  return resultsOf(call.step, carried, scans, (parts) =>
    parts.every((part) => part instanceof Known)
      ? stacked(parts)
      : call.g.stack(parts.map((part) => call.tracing.value(part))),
  );
}

/** `inputs` are the step's. One that is missing is a stored tensor, which the body finds by itself. */
export async function repeat(step: Step, inputs: (Held | undefined)[], runner: Runner, run: Run): Promise<Held[]> {
  const body = step.body!;
  const [count, first] = await Promise.all(inputs.slice(0, 2).map((held) => held && fetchKnown(held)));
  const trips = within(step, () => tripsOf(count));
  const outer = step.inputs.flatMap((name, at) =>
    at >= body.inputs.length && inputs[at] ? [[name, inputs[at]] as const] : [],
  );
  const backlog = new Backlog(() => runner.finish(), 1);
  const isCounted = neverBreaks(body, runner.program);
  const scans = noScans<Held>(body);
  let condition = first ?? scalar(1);
  let carried = inputs.slice(2, body.inputs.length) as Held[];
  const givenFirst = new Set(inputs);
  for (let trip = 0; trip < trips && within(step, () => isTrue(condition)); trip++) {
    if (run.iterations + (isCounted ? trips - trip : 1) > run.maxIterations) {
      const advice = "the option maxIterations raises that limit";
      throw new RlxError("limit", `${step.title}: the run needs more than ${run.maxIterations} iterations; ${advice}`);
    }
    run.iterations += 1;
    const own = [scalar(trip), condition, ...carried].map((held, at) => [body.inputs[at], held] as const);
    const [next, ...results] = await runner.run(body, new Map([...outer, ...own]), run);
    const before = carried;
    carried = results.slice(0, carried.length);
    const fetched = await Promise.all([next, ...results.slice(carried.length)].map(fetchKnown));
    condition = fetched[0];
    scans.forEach((parts, at) => parts.push(fetched[1 + at]));
    run.release([...before, next, ...results], [...givenFirst, ...carried]);
    await backlog.add(0);
    await run.pacer.pause();
  }
  return within(step, () => resultsOf(step, carried, scans, (parts) => stacked(parts as Known[])));
}
