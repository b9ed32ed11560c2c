// Times and profiles, away from the page's thread.
import type { Backend, ProfileRow, Session, Tensor, Value, VisionSlug } from "rlx";
import { common, engine } from "../shared/engine.js";
import { medianTime, noise, product } from "../shared/numbers.js";
import { expose } from "../shared/remote.js";
import { type Operation, TAKEN, inputValue, operations, takenRow } from "./operations.js";

export interface Timing {
  ms: number;
  profile: ProfileRow[];
}

const BUDGET_MS = 250;
/** Runs are queued in bursts at least this long, so that waiting for a GPU is a small part of the time. */
const BURST_MS = 20;
const CHECKED = 16;

function filled(shape: number[], value: (i: number) => number): Tensor {
  const data = new Float32Array(product(shape));
  for (let i = 0; i < data.length; i++) data[i] = value(i);
  return { data, shape };
}

async function check(session: Session, result: Value, { output, expected }: Operation): Promise<void> {
  const last = product(output) - 1;
  const places = Int32Array.from({ length: CHECKED }, (_, i) => (i ? Math.floor(noise(i) * last) : last));
  const sample = session.compile(({ at }) => ({ values: result.reshape([-1]).take(at) }));
  const { data } = (await sample.run({ at: { data: places, shape: [CHECKED] } })).values;
  places.forEach((place, i) => {
    const want = expected(place);
    if (Math.abs(data[i] - want) <= 1e-4 * Math.max(1, Math.abs(want))) return;
    throw new Error(`element ${place} is ${data[i]}, but should be ${want}`);
  });
}

const api = {
  ...common,

  async listModels() {
    const rlx = await engine();
    return rlx.listVisionModels().map((slug) => rlx.modelInfo(slug));
  },

  async time(index: number, shrink: number, backend: Backend): Promise<Timing> {
    const operation = operations(shrink)[index];
    using session = (await engine()).session({ backend });
    const [a, b] = operation.inputs.map((shape, input) => session.variable(filled(shape, (i) => inputValue(input, i))));
    const repeats = Array.from({ length: operation.repeats ?? 1 }, (_, repeat) => {
      const rows = Int32Array.from({ length: TAKEN }, (_, i) => takenRow(repeat, i, a.shape[0]));
      return {
        rows: session.variable({ data: rows, shape: [TAKEN] }),
        result: session.variable({ data: new Float32Array(product(operation.output)), shape: operation.output }),
      };
    });
    const program = session.compile((_, g) => {
      for (const { rows, result } of repeats) g.assign(result, operation.apply(a, b, rows));
      return {};
    });
    const burst = async (runs: number) => {
      await Promise.all(Array.from({ length: runs }, () => program.run()));
      await session.finish();
    };
    await burst(1);
    await check(session, repeats[0].result, operation);
    let runs = 1;
    while (runs < 1024 && (await medianTime(() => burst(runs), 0)) < BURST_MS) runs *= 4;
    return { ms: (await medianTime(() => burst(runs), BUDGET_MS)) / runs, profile: await program.profile({}) };
  },

  async profileStep(slug: VisionSlug, backend: Backend, batch: number): Promise<ProfileRow[]> {
    const rlx = await engine();
    using model = rlx.model(slug, { backend });
    const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 1e-3 });
    const x = filled([batch, ...rlx.modelInfo(slug).inputDims], noise);
    const y = { data: Int32Array.from({ length: batch }, (_, i) => i % 10), shape: [batch] };
    // The first steps compile the program and warm the browser's own compiler.
    await medianTime(() => trainer.step(x, y).then(() => trainer.loss()), 500);
    return trainer.profile(x, y);
  },
};

export type Api = typeof api;
expose(api);
