import * as check from "../check.js";
import { Lifetime } from "../core/lifetime.js";
import { RlxError } from "../errors.js";
import { exportableDesign } from "../export/imported.js";
import type { Store } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import { warnOnce, watchArguments } from "../ignored.js";
import type { Design } from "../model/design.js";
import { Model } from "../model/model.js";
import { Network } from "../model/network.js";
import { checkInputNames } from "../model/signature.js";
import { Resource } from "../resource.js";
import { toTensor } from "../tensor.js";
import type { Backend, DType, Named, ProfileRow, Some, Tensor, TensorLike } from "../types.js";
import { dtypeOf } from "./call.js";
import { checkInputShape } from "./design.js";
import { BOOL, usualName } from "./elements.js";
import { type Held, fetchTensor } from "./held.js";
import { MOST_ITERATIONS } from "./loops.js";
import type { Input, Port, Program } from "./program.js";
import { Run, Runner } from "./runner.js";

export interface OnnxRunOptions {
  /** Rejects the run with the signal's reason. Work that the device has been given still finishes. */
  signal?: AbortSignal;
  /** The most iterations of all the graph's Loops together. Default 10,000. */
  maxIterations?: number;
}

/** An input or an output. A size that the file leaves open is its name there, or "?". */
export interface OnnxPort {
  name: string;
  shape: (number | string)[];
  /** What `run` takes or gives for it. */
  dtype: DType;
  /** Its type in the file, such as "float32", "float16", "int64" or "bool". */
  elementType: string;
}

function describe({ name, shape = [], type }: Port): OnnxPort {
  return { name, shape: [...shape], dtype: dtypeOf(type), elementType: usualName(type) };
}

const namesOf = (ports: Port[]) => ports.map(({ name }) => name);

function tensorFor(input: Input, given: TensorLike): Tensor {
  const { data, shape } = toTensor(given, `the input "${input.name}"`, input.type.integer);
  checkInputShape(input, shape);
  return { data: input.type === BOOL ? data.map(BOOL.fit) : data, shape };
}

/** Programs that were written before there were options may pass something else, such as onnxruntime's list of outputs. */
function optionsOf(given: OnnxRunOptions, call: string): OnnxRunOptions {
  if (Object.prototype.toString.call(given) === "[object Object]")
    return check.fields(given, call, "signal maxIterations");
  warnOnce(`${call} takes its options as an object, and ignores anything else`);
  return {};
}

/** Settles as `work` does, or rejects as soon as the signal aborts. */
function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** An ONNX graph, translated into Rlx's operations, with its weights on one device. */
export class OnnxModel extends Resource {
  readonly backend: Backend;
  /** Those that `run` needs. An input that has an initialiser is not listed, but may be given. */
  readonly inputs: OnnxPort[];
  readonly outputs: OnnxPort[];
  /** How many of the file's nodes use each operator. */
  readonly operators: Record<string, number>;
  readonly #store: Store;
  readonly #program: Program;
  /** Arithmetic operations for one example. */
  readonly #work: number;
  readonly #runner: Runner;
  readonly #upgrade: Design["upgrade"];

  /** @internal */
  constructor(store: Store, program: Program, work: number, upgrade: Design["upgrade"]) {
    super(store);
    this.#store = store;
    this.#program = program;
    this.#work = work;
    this.#upgrade = upgrade;
    this.#runner = new Runner(program, store);
    this.backend = store.backend;
    this.inputs = program.inputs.filter(({ optional }) => !optional).map(describe);
    this.outputs = program.outputs.map(describe);
    this.operators = { ...program.operators };
  }

  #checked(given: Record<string, TensorLike>): Map<string, Held> {
    const [program, names] = [this.#program, Object.keys(check.record(given, "the inputs"))];
    this.#store.life.check();
    const needed = namesOf(program.inputs.filter(({ optional }) => !optional));
    checkInputNames(names, { all: namesOf(program.inputs), needed, shown: needed });
    const held = new Map<string, Held>();
    for (const input of program.inputs.filter(({ name }) => names.includes(name))) {
      const { data, shape } = tensorFor(input, given[input.name]);
      // The caller is free to change its array once `run` has returned.
      const isReadLater = !this.#runner.isOneProgram || program.main.outputs.includes(input.name);
      held.set(input.name, { data: isReadLater ? data.slice() : data, shape: [...shape] });
    }
    return held;
  }

  #start(inputs: Record<string, TensorLike>, options: OnnxRunOptions, rows?: ProfileRow[]): Promise<Tensor[]> {
    const { signal, maxIterations = MOST_ITERATIONS } = optionsOf(options, rows ? "profile" : "run");
    check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
    const run = new Run(check.whole(maxIterations, "maxIterations", 0), signal, rows);
    const outputs = this.#runner.run(this.#program.main, this.#checked(inputs), run);
    const fetched = outputs.then((held) => Promise.all(held.map(fetchTensor))).finally(() => run.release(run.kept));
    return unlessAborted(fetched, signal);
  }

  /** Compiles once for each set of input shapes. ONNX's bool and integer types come back as Int32Array. */
  async run(inputs: Record<string, TensorLike> = {}, options: OnnxRunOptions = {}): Promise<Record<string, Tensor>> {
    const outputs = await this.#start(inputs, options);
    return Object.fromEntries(this.#program.outputs.map(({ name }, at) => [name, outputs[at]]));
  }

  /** The kernels and buffers that these inputs compile to, as text, up to the first shape that depends on the data. */
  explain(inputs: Record<string, TensorLike> = {}): string {
    return this.#runner.explain(this.#checked(inputs));
  }

  /** The time of each kernel in one real run. */
  async profile(inputs: Record<string, TensorLike> = {}, options: OnnxRunOptions = {}): Promise<ProfileRow[]> {
    const rows: ProfileRow[] = [];
    await this.#start(inputs, options, rows);
    return rows;
  }

  /**
   * The graph as a trainable Model, which takes several inputs by name. It gives `output`, by default the first, or
   * `outputs` by name. The Model shares this one's weights, and is disposed with it.
   */
  asModel(options: { outputs: string[] }): Model<Some<Value>, Named<Value>>;
  asModel(options?: { output?: string; outputs?: string[] }): Model;
  asModel(options: { output?: string; outputs?: string[] } = {}): Model<Some<Value>, Some<Value>> {
    this.#store.life.check();
    const { output, outputs } = check.fields(options, "asModel", "output outputs");
    if (output !== undefined && outputs !== undefined) throw new RlxError("argument", "output cannot go with outputs");
    const wanted = outputs === undefined ? (output ?? this.outputs[0].name) : check.list(outputs, "outputs");
    return new Model(OnnxModel.networkOf(this, wanted));
  }

  /** @internal It borrows the model's store. */
  static networkOf(model: OnnxModel, wanted: string | string[]): Network {
    const design = { ...exportableDesign(model.#program, wanted), upgrade: model.#upgrade };
    return new Network(model.#store, design, model.#work, new Lifetime("model", model.#store.life));
  }
}

watchArguments(OnnxModel.prototype, { run: 2, explain: 1, profile: 2, asModel: 1 });
