import * as check from "../check.js";
import { Lifetime } from "../core/lifetime.js";
import { RlxError } from "../errors.js";
import { type Invocation, TracedFunction } from "../graph/function.js";
import type { Store } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import { watchArguments } from "../ignored.js";
import type { Design } from "../model/design.js";
import { Model } from "../model/model.js";
import { Network } from "../model/network.js";
import { Signature, checkInputNames, quoted } from "../model/signature.js";
import { Resource } from "../resource.js";
import { toTensor } from "../tensor.js";
import type { Backend, DType, Named, ProfileRow, Tensor, TensorLike } from "../types.js";
import { forwardOf } from "./batches.js";
import { type Operand, dtypeOf } from "./call.js";
import { BOOL, usualName } from "./elements.js";
import { Known } from "./known.js";
import type { Input, Port, Program } from "./program.js";
import { translate } from "./translate.js";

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

function checkInputShape({ name, shape: stated }: Input, shape: number[], from = 0): void {
  const fits = (size: number | string, axis: number) => axis < from || typeof size === "string" || size === shape[axis];
  if (!stated || (stated.length === shape.length && stated.every(fits))) return;
  throw new RlxError(
    "shape",
    `the input "${name}" has shape ${check.show(shape)}, but the model takes [${stated.join(", ")}]`,
  );
}

function tensorFor(input: Input, given: TensorLike): Tensor {
  const { data, shape } = toTensor(given, `the input "${input.name}"`, input.type.integer);
  checkInputShape(input, shape);
  return { data: input.type === BOOL ? data.map(BOOL.fit) : data, shape };
}

/** An input whose values decide a shape, so that each set of them has a plan. They are text, since JSON has no infinity. */
type Setting = [name: string, dtype: DType, shape: number[], values: string[]];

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
  readonly #function: TracedFunction<Setting[]>;

  /** @internal */
  constructor(store: Store, program: Program, work: number) {
    super(store);
    this.#store = store;
    this.#program = program;
    this.#work = work;
    this.#function = new TracedFunction(store, store.life, {
      build(trace, [values], settings) {
        const operands = new Map<string, Operand>(Object.entries(values as Named<Value>));
        for (const [name, dtype, shape, data] of settings) operands.set(name, Known.of(data.map(Number), dtype, shape));
        return Object.fromEntries(translate(program, trace, operands));
      },
    });
    this.backend = store.backend;
    this.inputs = program.inputs.filter(({ optional }) => !optional).map(describe);
    this.outputs = program.outputs.map(describe);
    this.operators = { ...program.operators };
  }

  #bind(given: Record<string, TensorLike>): Invocation {
    const [program, names] = [this.#program, Object.keys(check.record(given, "the inputs"))];
    this.#store.life.check();
    const needed = namesOf(program.inputs.filter(({ optional }) => !optional));
    checkInputNames(names, { all: namesOf(program.inputs), needed, shown: needed });
    const inputs = program.inputs.filter(({ name }) => names.includes(name));

    const settings: Setting[] = [];
    const sent: [string, Tensor][] = [];
    for (const input of inputs) {
      const tensor = tensorFor(input, given[input.name]);
      if (input.needed) settings.push([input.name, dtypeOf(input.type), tensor.shape, Array.from(tensor.data, String)]);
      else sent.push([input.name, tensor]);
    }
    return this.#function.bind([Object.fromEntries(sent)], settings);
  }

  /** Compiles once for each set of input shapes. ONNX's bool and integer types come back as Int32Array. */
  async run(inputs: Record<string, TensorLike> = {}): Promise<Record<string, Tensor>> {
    return (await this.#bind(inputs).run()) as Named<Tensor>;
  }

  /** The kernels and buffers that these inputs compile to, as text. */
  explain(inputs: Record<string, TensorLike> = {}): string {
    return this.#bind(inputs).explain();
  }

  /** The time of each kernel in one real run. */
  async profile(inputs: Record<string, TensorLike> = {}): Promise<ProfileRow[]> {
    return this.#bind(inputs).profile();
  }

  /**
   * A graph with one input as a trainable Model: its float initialisers are the weights, except running statistics,
   * scalars and Resize scales. The output defaults to the first. The Model shares this one's weights, and is disposed
   * with it.
   */
  asModel(options: { output?: string } = {}): Model {
    const program = this.#program;
    this.#store.life.check();
    const { output = program.outputs[0].name } = check.fields(options, "asModel", "output");
    check.oneOf(
      output,
      "output",
      program.outputs.map(({ name }) => name),
    );
    const inputs = program.inputs.filter(({ optional }) => !optional);
    const [input] = inputs;
    if (inputs.length !== 1) {
      throw new RlxError(
        "unsupported",
        `asModel needs a graph with one input, but its inputs are ${quoted(namesOf(inputs))}`,
      );
    }
    if (input.needed || input.shape?.length === 0) {
      throw new RlxError(
        "unsupported",
        `asModel needs a batch of examples, but "${input.name}" is a scalar or sets a shape`,
      );
    }
    const example = input.shape?.slice(1);
    const isFixed = example?.every((size) => typeof size === "number");
    const forward = forwardOf(program, input, output);
    const design: Design = {
      signature: Signature.bare(isFixed ? example : undefined, dtypeOf(input.type)),
      // A graph with a fixed batch size is repeated for each group of examples.
      keepsExamplesApart: typeof input.shape?.[0] === "number" || undefined,
      forward(_, { x }) {
        checkInputShape(input, x.shape, 1);
        return forward(input.type === BOOL ? x.ne(0) : x);
      },
    };
    return new Model(new Network(this.#store, design, this.#work, new Lifetime("model", this.#store.life)));
  }
}

watchArguments(OnnxModel.prototype, { run: 1, explain: 1, profile: 1, asModel: 1 });
