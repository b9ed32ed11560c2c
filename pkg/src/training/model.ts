import * as check from "../check.js";
import type { Plan } from "../core/plan.js";
import { RlxError } from "../errors.js";
import { Resource } from "../resource.js";
import { readSafetensors, writeSafetensors } from "../safetensors.js";
import { rowsOf, sizeOf } from "../tensor.js";
import type { Backend, KernelTime, Metadata, Tensor, TensorLike } from "../types.js";
import { stageWeights } from "./checkpoint.js";
import type { Network } from "./network.js";
import type { TrainOptions } from "./options.js";
import { Trainer } from "./trainer.js";

function concatenate(pieces: Tensor[], rows: number, pieceRows: number): Tensor {
  const [{ data, shape }] = pieces;
  const length = pieces.reduce((sum, piece) => sum + piece.data.length, 0);
  const each = shape[0] / pieceRows;
  if (!Number.isInteger(each) || length !== rows * each * sizeOf(shape.slice(1))) {
    throw new RlxError("shape", `a batch of ${rows} runs in pieces, so the result's first axis must be the batch`);
  }
  const whole = new (data instanceof Int32Array ? Int32Array : Float32Array)(length);
  pieces.forEach((piece, at) => whole.set(piece.data, at * data.length));
  return { data: whole, shape: [rows * each, ...shape.slice(1)] };
}

/** A forward function and its weights, on one device. */
export class Model extends Resource {
  readonly backend: Backend;
  readonly #network: Network;

  /** @internal */
  constructor(network: Network) {
    super(network);
    this.#network = network;
    this.backend = network.backend;
  }

  #plan(x: Tensor): Plan {
    return this.#network.plan("", [x], (trace, inputs) => ({ y: this.#network.forward(trace, inputs, false) }));
  }

  /** In evaluation mode, as is `evaluate`. Any batch size; a large one is run in pieces. */
  async predict(x: TensorLike): Promise<Tensor> {
    const network = this.#network;
    const batch = network.checkBatch(x);
    const run = async (start: number) => {
      const piece = network.castInput(rowsOf(batch, start, network.pieceRows));
      return (await this.#plan(piece).run([piece]))[0];
    };
    const count = Math.ceil(batch.shape[0] / network.pieceRows);
    if (count <= 1) return run(0);
    const pieces = await Promise.all(Array.from({ length: count }, (_, at) => run(at * network.pieceRows)));
    return concatenate(pieces, batch.shape[0], network.pieceRows);
  }

  trainer(options: TrainOptions): Trainer {
    return new Trainer(this.#network, options);
  }

  /** Running statistics included, under torch.nn's names. */
  weights(): Promise<Record<string, Tensor>> {
    return this.#network.weights.read();
  }

  /** Any subset. If one name or shape is wrong, nothing is set. */
  setWeights(weights: Record<string, TensorLike>): void {
    this.#network.weights.stage(weights)();
  }

  /** safetensors; the same weights give the same bytes. */
  async save(options: { metadata?: Metadata } = {}): Promise<Uint8Array> {
    const { metadata = {} } = check.record(options, "the options");
    const notes = { ...check.record(metadata, "the metadata") };
    return writeSafetensors(await this.weights(), notes, true);
  }

  /** Refuses a missing, misshapen or unknown weight by name, and then changes nothing. */
  async load(bytes: Uint8Array | ArrayBuffer): Promise<Metadata> {
    const { tensors, metadata } = readSafetensors(bytes);
    stageWeights(this.#network.weights, tensors)();
    return metadata;
  }

  /** Each weight's name, shape and size, and the totals. */
  summary(): string {
    const { weights, work, life } = this.#network;
    life.check();
    const rows = weights.list.map(({ name, shape }) => [name, check.show(shape), String(sizeOf(shape))]);
    const widths = [0, 1, 2].map((at) => rows.reduce((most, row) => Math.max(most, row[at].length), 0));
    const lines = rows.map(
      ([name, shape, size]) => `${name.padEnd(widths[0])}  ${shape.padEnd(widths[1])}  ${size.padStart(widths[2])}`,
    );
    const total = weights.list.reduce((sum, { shape, kind }) => sum + (kind === "weight" ? sizeOf(shape) : 0), 0);
    return [...lines, `${total} parameters, ${Math.round(work)} operations for each example, on ${this.backend}`].join(
      "\n",
    );
  }

  /** The kernels and buffers that `predict` compiles to for this batch in one piece, as text. */
  explain(x: TensorLike): string {
    return this.#plan(this.#network.castInput(this.#network.checkBatch(x))).handle.explain();
  }

  /** The time of each kernel in one real run. */
  async profile(x: TensorLike): Promise<KernelTime[]> {
    const input = this.#network.castInput(this.#network.checkBatch(x));
    return this.#plan(input).profile([input]);
  }
}
