import * as check from "../check.js";
import { fetched } from "../core/fetched.js";
import type { Checked } from "../graph/feed.js";
import { type Invocation, TracedFunction } from "../graph/function.js";
import { Graph } from "../graph/graph.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Variable } from "../graph/variable.js";
import { watchArguments } from "../ignored.js";
import { Resource } from "../resource.js";
import { readSafetensors, tiesOf, writeSafetensors } from "../safetensors.js";
import { sizeOf } from "../tensor.js";
import type { TrainOptions } from "../training/options.js";
import { Trainer } from "../training/trainer.js";
import type { Backend, Metadata, Named, ProfileRow, Some, Tensor, TensorLike } from "../types.js";
import { forward } from "./design.js";
import { isState, renamed, stageCommonWeights, stageWeights, withTies } from "./files.js";
import type { Network } from "./network.js";
import { countOf, cut, join } from "./pieces.js";

/** A Tensor in place of each Value. */
export type Tensors<Output> = [Output] extends [Value]
  ? Tensor
  : Output extends Value
    ? Tensor
    : { [Name in keyof Output]: Tensor };

/** A forward function and its weights, on one device. The types are what that function takes and gives. */
export class Model<Input = Some<Value>, Output = Value> extends Resource {
  readonly backend: Backend;
  readonly #network: Network;
  readonly #prediction: TracedFunction;

  /** @internal */
  constructor(network: Network) {
    super(network);
    this.backend = network.store.backend;
    this.#network = network;
    this.#prediction = new TracedFunction(network.store, network.life, {
      build: (trace, [inputs]) => forward(network.design, trace, inputs as Named<Value>, false),
    });
  }

  #bind(batch: Named<Checked>): Invocation {
    return this.#prediction.bind([this.#network.feeds(batch)]);
  }

  /** @internal A prediction in one piece. */
  protected bind(x: unknown): Invocation {
    return this.#bind(this.#network.checkBatch(x));
  }

  /** In evaluation mode, as is `evaluate`. Any batch size; a large one is run in pieces. */
  async predict(x: Some<TensorLike | Variable>): Promise<Tensors<Output>> {
    const { pieces } = this.#network;
    const batch = this.#network.checkBatch(x);
    const rows = pieces.rows(batch);
    const length = Math.ceil(countOf(batch) / rows);
    if (length <= 1 || !pieces.canJoin(batch, rows)) return (await this.#bind(batch).run()) as Tensors<Output>;
    const run = async (at: number) => this.#bind(cut(batch, at * rows, rows)).run();
    return join(await Promise.all(Array.from({ length }, (_, at) => run(at)))) as Tensors<Output>;
  }

  /**
   * This model inside another trace on the same backend: a forward function, a loss or a session's program.
   * Gradients pass through it, and that trace's trainer leaves its weights alone. Evaluation mode by default.
   */
  call(x: Some<Value>, options: { training?: boolean } = {}): Output {
    const { store, design, life } = this.#network;
    const { training = false } = check.only(options, "training");
    check.flag(training, "training");
    life.check();
    const caller = Trace.current("call");
    const accept = (input: unknown, title: string) => {
      caller.node(input as Value, title);
      return input as Value;
    };
    const inputs = design.signature.check(x, accept, (usual) => new Graph(caller).constant(usual));
    return caller.calling(store, training, (trace) => forward(design, trace, inputs, training)) as Output;
  }

  trainer<Target = Value>(options: TrainOptions<Input, Output, Target>): Trainer;
  trainer(options: TrainOptions): Trainer;
  trainer(options: unknown): Trainer {
    return new Trainer(this.#network, options as TrainOptions);
  }

  /** Running statistics included, under torch.nn's names. */
  async weights(): Promise<Named<Tensor>> {
    this.#network.life.check();
    return this.#network.store.weights.read();
  }

  /** Any subset. If one name or shape is wrong, nothing is set. */
  setWeights(weights: Named<TensorLike>): void {
    this.#network.life.check();
    this.#network.store.weights.stage(weights)();
  }

  /** safetensors; the same weights give the same bytes. */
  async save(options: { metadata?: Metadata } = {}): Promise<Uint8Array> {
    const { metadata = {} } = check.fields(options, "save", "metadata");
    const notes = { ...check.record(metadata, "the metadata") };
    return writeSafetensors(await this.weights(), notes, true);
  }

  /**
   * Refuses a missing, misshapen or unknown weight by name, and then changes nothing. With `strict: false`, the file
   * and the model may each have weights that the other lacks. `rename` maps the file's names to the model's.
   */
  async load(
    bytes: Uint8Array | ArrayBuffer,
    options: { strict?: boolean; rename?: (name: string) => string } = {},
  ): Promise<Metadata> {
    const { strict = true, rename = (name: string) => name } = check.options(options, "load", "strict rename");
    const stage = check.flag(strict, "strict") ? stageWeights : stageCommonWeights;
    const { tensors, metadata } = readSafetensors(bytes);
    check.callback(rename, "rename");
    const isCheckpoint = "rlx.checkpoint" in metadata;
    const ourName = (name: string) => (isCheckpoint && isState(name) ? name : rename(name));
    const { life, store, design } = this.#network;
    let ours = renamed(tensors, ourName);
    if (strict && design.upgrade) ours = design.upgrade(ours);
    life.check();
    stage(store.weights, withTies(ours, tiesOf(metadata, Object.keys(tensors)), ourName, store.weights))();
    return metadata;
  }

  /**
   * The whole model in one file, for `loadOnnx` and onnxruntime, in evaluation mode. The batch axis is open. `sizes`
   * fixes named axes; one that it leaves out stays open too, or is asked for if the graph cannot do without it.
   */
  async exportOnnx(options: { sizes?: Named<number> } = {}): Promise<Uint8Array> {
    const [weights, { exportOnnx }] = await Promise.all([this.weights(), fetched(import("../export/export.js"))]);
    return exportOnnx(this.#network, weights, options);
  }

  /** Each weight's name, shape and size, and the totals. */
  summary(): string {
    const { store, work, life } = this.#network;
    const { list } = store.weights;
    life.check();
    const rows = list.map(({ name, shape }) => [name, check.show(shape), String(sizeOf(shape))]);
    const widths = [0, 1, 2].map((at) => rows.reduce((most, row) => Math.max(most, row[at].length), 0));
    const lines = rows.map(
      ([name, shape, size]) => `${name.padEnd(widths[0])}  ${shape.padEnd(widths[1])}  ${size.padStart(widths[2])}`,
    );
    const total = list.reduce((sum, { shape, kind }) => sum + (kind === "weight" ? sizeOf(shape) : 0), 0);
    lines.push(`${total} parameters, ${Math.round(work)} operations for each example, on ${this.backend}`);
    return lines.join("\n");
  }

  /** The kernels and buffers that `predict` compiles to for this batch in one piece, as text. */
  explain(x: Some<TensorLike | Variable>): string {
    return this.bind(x).explain();
  }

  /** The time of each kernel in one real run. */
  async profile(x: Some<TensorLike | Variable>): Promise<ProfileRow[]> {
    return this.bind(x).profile();
  }
}

watchArguments(Model.prototype, { call: 2, save: 1, load: 2, exportOnnx: 1 });
