import * as check from "../check.js";
import type { Plan } from "../core/plan.js";
import { RlxError } from "../errors.js";
import type { Value } from "../graph/value.js";
import { Resource } from "../resource.js";
import { toTensor } from "../tensor.js";
import { Model } from "../training/model.js";
import type { Network } from "../training/network.js";
import type { Backend, DType, KernelTime, Tensor, TensorLike } from "../types.js";
import { forwardOf } from "./batches.js";
import { type Operand, dtypeOf } from "./call.js";
import { BOOL } from "./elements.js";
import { Known } from "./known.js";
import type { Input, Port, Program } from "./program.js";
import { translate } from "./translate.js";

/** An input or an output. A size that the file leaves open is its name there, or "?". */
export interface OnnxPort {
  name: string;
  shape: (number | string)[];
  dtype: DType;
}

const describe = ({ name, shape = [], type }: Port): OnnxPort => ({ name, shape: [...shape], dtype: dtypeOf(type) });
const quoted = (ports: Port[]) => ports.map(({ name }) => `"${name}"`).join(", ") || "none";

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

/** An ONNX graph, translated into Rlx's operations, with its weights on one device. */
export class OnnxModel extends Resource {
  readonly backend: Backend;
  /** Those that `run` needs. An input that has an initialiser is not listed, but may be given. */
  readonly inputs: OnnxPort[];
  readonly outputs: OnnxPort[];
  /** How many of the file's nodes use each operator. */
  readonly operators: Record<string, number>;
  readonly #network: Network;
  readonly #program: Program;

  /** @internal */
  constructor(network: Network, program: Program) {
    super(network);
    this.#network = network;
    this.#program = program;
    this.backend = network.backend;
    this.inputs = program.inputs.filter(({ optional }) => !optional).map(describe);
    this.outputs = program.outputs.map(describe);
    this.operators = { ...program.operators };
  }

  #prepare(given: Record<string, TensorLike>): [Plan, Tensor[]] {
    const [program, names] = [this.#program, Object.keys(check.record(given, "the inputs"))];
    this.#network.life.check();
    const takes = () => `the model's inputs are ${quoted(program.inputs.filter(({ optional }) => !optional))}`;
    const unknown = names.find((name) => !program.inputs.some((input) => input.name === name));
    if (unknown !== undefined) throw new RlxError("argument", `there is no input "${unknown}": ${takes()}`);
    const inputs = program.inputs.filter(({ name, optional }) => !optional || names.includes(name));
    const absent = inputs.find(({ name }) => !names.includes(name));
    if (absent) throw new RlxError("argument", `the input "${absent.name}" is missing: ${takes()}`);

    const [known, sent] = [new Map<string, Known>(), new Map<string, Tensor>()];
    for (const input of inputs) {
      const tensor = tensorFor(input, given[input.name]);
      if (input.needed) known.set(input.name, Known.of(tensor.data, dtypeOf(input.type), tensor.shape));
      else sent.set(input.name, tensor);
    }
    const settings = [...known].map(([name, { shape, data }]) => [name, shape, data.join()]);
    const tensors = [...sent.values()];
    const plan = this.#network.plan(JSON.stringify([...sent.keys(), settings]), tensors, (trace, values) => {
      const operands = new Map<string, Operand>(known);
      [...sent.keys()].forEach((name, at) => operands.set(name, values[at]));
      return Object.fromEntries(translate(program, trace, operands));
    });
    return [plan, tensors];
  }

  /** Compiles once for each set of input shapes. ONNX's bool and integer types come back as Int32Array. */
  async run(inputs: Record<string, TensorLike> = {}): Promise<Record<string, Tensor>> {
    const [plan, tensors] = this.#prepare(inputs);
    const results = await plan.run(tensors);
    return Object.fromEntries(plan.names.map((name, at) => [name, results[at]]));
  }

  /** The kernels and buffers that these inputs compile to, as text. */
  explain(inputs: Record<string, TensorLike> = {}): string {
    return this.#prepare(inputs)[0].handle.explain();
  }

  /** The time of each kernel in one real run. */
  async profile(inputs: Record<string, TensorLike> = {}): Promise<KernelTime[]> {
    const [plan, tensors] = this.#prepare(inputs);
    return plan.profile(tensors);
  }

  /**
   * A graph with one input as a trainable Model: its float initialisers are the weights, except running statistics,
   * scalars and Resize scales. The output defaults to the first. The Model shares this one's weights, and is disposed
   * with it.
   */
  asModel(options: { output?: string } = {}): Model {
    const program = this.#program;
    this.#network.life.check();
    const { output = program.outputs[0].name } = check.record(options, "the options");
    check.oneOf(
      output,
      "output",
      program.outputs.map(({ name }) => name),
    );
    const inputs = program.inputs.filter(({ optional }) => !optional);
    const [input] = inputs;
    if (inputs.length !== 1) {
      throw new RlxError("unsupported", `asModel needs a graph with one input, but its inputs are ${quoted(inputs)}`);
    }
    if (input.needed || input.shape?.length === 0) {
      throw new RlxError(
        "unsupported",
        `asModel needs a batch of examples, but "${input.name}" is a scalar or sets a shape`,
      );
    }
    const [example, forward] = [input.shape?.slice(1), forwardOf(program, input, output)];
    return new Model(
      this.#network.sharing({
        input: example?.every((size) => typeof size === "number") ? example : undefined,
        integer: input.type.integer,
        forward(x: Value) {
          checkInputShape(input, x.shape, 1);
          return forward(input.type === BOOL ? x.ne(0) : x);
        },
      }),
    );
  }
}
