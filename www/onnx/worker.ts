// Loads and runs the user's model, away from the page's thread.
import type { Backend, OnnxModel, Tensor } from "rlx";
import { common, engine } from "../shared/engine.js";
import { largestDifference, medianTime, megabytes, noise, product } from "../shared/numbers.js";
import { expose } from "../shared/remote.js";

export type Description = Pick<OnnxModel, "inputs" | "outputs" | "operators">;
export interface Timing {
  loadMs: number;
  firstMs: number;
  ms: number;
  largest: number;
  difference: number;
}
/** By input name. */
export type Shapes = Record<string, number[]>;

/** `file` names the model among `files`. */
export interface Source {
  files: Record<string, Blob>;
  file: string;
}

const BUDGET_MS = 500;

let source: Source;
/** The CPU's outputs, and the shapes that gave them. */
let reference: { key: string; outputs: Record<string, Tensor> } | undefined;

const load = async ({ files, file }: Source, backend: Backend) => (await engine()).loadOnnx(files, { file, backend });

async function makeInputs(model: OnnxModel, shapes: Shapes): Promise<Record<string, Tensor>> {
  const { tensorBytes } = (await engine()).limits;
  return Object.fromEntries(
    model.inputs.map(({ name, dtype }) => {
      const shape = shapes[name];
      const length = product(shape);
      if (4 * length > tensorBytes) throw new Error(`${name} would be over the limit of ${megabytes(tensorBytes)}`);
      // 1 is a valid token, an open mask and a true condition.
      const data = dtype === "i32" ? new Int32Array(length).fill(1) : new Float32Array(length).map((_, i) => noise(i));
      return [name, { data, shape }];
    }),
  );
}

async function cpuOutputs(shapes: Shapes): Promise<Record<string, Tensor>> {
  const key = JSON.stringify(shapes);
  if (reference?.key !== key) {
    using model = await load(source, "cpu");
    reference = { key, outputs: await model.run(await makeInputs(model, shapes)) };
  }
  return reference.outputs;
}

const api = {
  ...common,

  use(next: Source): void {
    source = next;
    reference = undefined;
  },

  /** One that is refused leaves the earlier model in place. */
  async open(next: Source): Promise<Description> {
    using model = await load(next, "cpu");
    api.use(next);
    return { inputs: model.inputs, outputs: model.outputs, operators: model.operators };
  },

  async time(backend: Backend, shapes: Shapes): Promise<Timing> {
    const start = performance.now();
    using model = await load(source, backend);
    const loadMs = performance.now() - start;
    const inputs = await makeInputs(model, shapes);
    let outputs: Record<string, Tensor> = {};
    const firstMs = await medianTime(async () => (outputs = await model.run(inputs)), 0);
    const ms = await medianTime(() => model.run(inputs), BUDGET_MS);
    if (backend === "cpu") reference = { key: JSON.stringify(shapes), outputs };
    const expected = await cpuOutputs(shapes);
    const largest = (other: (name: string, length: number) => ArrayLike<number>) =>
      Math.max(...Object.entries(outputs).map(([name, { data }]) => largestDifference(data, other(name, data.length))));
    return {
      loadMs,
      firstMs,
      ms,
      largest: largest((_, length) => new Uint8Array(length)),
      difference: largest((name) => expected[name].data),
    };
  },
};

export type Api = typeof api;
expose(api);
