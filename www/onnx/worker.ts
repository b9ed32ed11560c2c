// Loads and runs the user's model, away from the page's thread.
import type { Backend, OnnxModel, OnnxPort, Tensor } from "rlx";
import { common, engine } from "../shared/engine.js";
import { largestDifference, medianTime, megabytes, noise, product } from "../shared/numbers.js";
import { expose } from "../shared/remote.js";
import { readInputs } from "./json.js";
import { type PictureSettings, pictureTensor } from "./picture.js";

export type Description = Pick<OnnxModel, "inputs" | "outputs" | "operators">;
export interface Timing {
  loadMs: number;
  firstMs: number;
  ms: number;
  largest: number;
  difference: number;
  outputs: Record<string, Tensor>;
}
/** By input name. */
export type Shapes = Record<string, number[]>;

/** A file for one input: a picture, or the tensor that a JSON file held. */
export interface Given {
  fileName: string;
  picture?: Blob;
  tensor?: Tensor;
}

/** What a run feeds the model. An input that is not in `given` is made up. */
export interface Request {
  /** Counts the page's runs. */
  run: number;
  shapes: Shapes;
  given: Record<string, Given>;
  pictures: PictureSettings;
}

/** `file` names the model among `files`. */
export interface Source {
  files: Record<string, Blob>;
  file: string;
}

const BUDGET_MS = 500;

let source: Source;
/** The CPU's outputs, and the run that gave them. */
let reference: { run: number; outputs: Record<string, Tensor> } | undefined;

const load = async ({ files, file }: Source, backend: Backend) => (await engine()).loadOnnx(files, { file, backend });

async function makeInput(input: OnnxPort, { shapes, given, pictures }: Request): Promise<Tensor> {
  const { name, dtype } = input;
  const { picture, tensor } = Object.hasOwn(given, name) ? given[name] : ({} as Given);
  const { tensorBytes } = (await engine()).limits;
  const shape = shapes[name];
  const length = product(shape);
  if (4 * length > tensorBytes) throw new Error(`${name} would be over the limit of ${megabytes(tensorBytes)}`);
  if (tensor) return tensor;
  if (picture) return pictureTensor(picture, input, shape, pictures);
  // 1 is a valid token, an open mask and a true condition.
  const data = dtype === "i32" ? new Int32Array(length).fill(1) : new Float32Array(length).map((_, i) => noise(i));
  return { data, shape };
}

async function makeInputs(model: OnnxModel, request: Request): Promise<Record<string, Tensor>> {
  const made = model.inputs.map(async (input) => [input.name, await makeInput(input, request)]);
  return Object.fromEntries(await Promise.all(made));
}

async function cpuOutputs(request: Request): Promise<Record<string, Tensor>> {
  if (reference?.run !== request.run) {
    using model = await load(source, "cpu");
    reference = { run: request.run, outputs: await model.run(await makeInputs(model, request)) };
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

  async readJson(file: Blob, inputs: OnnxPort[], target?: string): Promise<Record<string, Tensor>> {
    // The detector's tables are a large download, which a run on made-up inputs need not wait for.
    const { decodeText } = await import("../shared/decode.js");
    return readInputs(decodeText(new Uint8Array(await file.arrayBuffer())), inputs, target);
  },

  async time(backend: Backend, request: Request): Promise<Timing> {
    const start = performance.now();
    using model = await load(source, backend);
    const loadMs = performance.now() - start;
    const inputs = await makeInputs(model, request);
    let outputs: Record<string, Tensor> = {};
    const firstMs = await medianTime(async () => (outputs = await model.run(inputs)), 0);
    const ms = await medianTime(() => model.run(inputs), BUDGET_MS);
    if (backend === "cpu") reference = { run: request.run, outputs };
    const expected = await cpuOutputs(request);
    const largest = (other: (name: string, length: number) => ArrayLike<number>) =>
      Math.max(...Object.entries(outputs).map(([name, { data }]) => largestDifference(data, other(name, data.length))));
    return {
      loadMs,
      firstMs,
      ms,
      largest: largest((_, length) => new Uint8Array(length)),
      difference: largest((name) => expected[name].data),
      outputs,
    };
  },
};

export type Api = typeof api;
expose(api);
