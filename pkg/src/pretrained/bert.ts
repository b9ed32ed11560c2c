import * as check from "../check.js";
import { core } from "../core/load.js";
import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { TracedFunction } from "../graph/function.js";
import type { AttributesOf } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Variable } from "../graph/variable.js";
import { withRepository } from "../hub/repository.js";
import { forward } from "../model/design.js";
import { watchArguments } from "../ignored.js";
import { LOAD_OPTIONS } from "../model/make.js";
import { Model } from "../model/model.js";
import type { Network } from "../model/network.js";
import { Signature } from "../model/signature.js";
import { isNamed } from "../some.js";
import { checkShape, sizeOf } from "../tensor.js";
import type { Backend, LoadOptions, Named, ProfileRow, Some, Source, Tensor, TensorLike } from "../types.js";
import { pad, planBatches } from "./batches.js";
import { type Family, withNetwork } from "./load.js";
import { type SentenceSettings, loadSentenceSettings } from "./sentence.js";
import { type Tokenizer, loadTokenizer } from "./tokenizer.js";

/** Each is [batch, length]. By default every token is attended to, has type 0, and is numbered from 0. */
export type BertInputs = {
  inputIds: TensorLike;
  attentionMask?: TensorLike;
  tokenTypeIds?: TensorLike;
  positionIds?: TensorLike;
};

const TOKENS = { shape: ["length"], dtype: "i32" } as const;

const BERT: Family = {
  architecture: (config) => core.ArchitectureHandle.bert(config),
  signature: new Signature([
    { name: "inputIds", ...TOKENS },
    { name: "attentionMask", ...TOKENS, usual: () => 1 },
    { name: "tokenTypeIds", ...TOKENS, usual: () => 0 },
    { name: "positionIds", ...TOKENS, usual: (position, [, length]) => position % length },
  ]),
};

/** `forward`, `explain` and `profile` take an object that has other fields too. */
function ownInputs(inputs: BertInputs | Some<TensorLike | Variable>): Some<TensorLike | Variable> {
  if (!isNamed<unknown>(inputs) && !("inputIds" in Object(inputs))) return inputs;
  const { inputIds, attentionMask, tokenTypeIds, positionIds } = inputs as Named<TensorLike>;
  check.fields(inputs as object, "forward", "inputIds attentionMask tokenTypeIds positionIds");
  return { inputIds, attentionMask, tokenTypeIds, positionIds };
}

export interface EmbedOptions {
  pooling?: "mean" | "cls";
  normalize?: boolean;
  signal?: AbortSignal;
  onProgress?: (progress: { done: number; total: number }) => void;
}

/** Tokens to a batch: enough to keep the device busy, and few enough that progress and abort stay prompt. */
const BATCH_TOKENS: Record<Backend, number> = { cpu: 512, webgpu: 4096, webgl: 1024 };

function checkEmbedOptions(options: EmbedOptions): void {
  const need = (holds: boolean, message: string) => {
    if (!holds) throw new RlxError("argument", `embed: ${message}`);
  };
  need(typeof options === "object" && options !== null, "the options must be an object");
  const { pooling, normalize, signal, onProgress } = check.fields(
    options,
    "embed",
    "pooling normalize signal onProgress",
  );
  need(pooling === undefined || pooling === "mean" || pooling === "cls", `pooling must be "mean" or "cls"`);
  need(normalize === undefined || typeof normalize === "boolean", "normalize must be true or false");
  need(signal === undefined || signal instanceof AbortSignal, "signal must be an AbortSignal");
  need(onProgress === undefined || typeof onProgress === "function", "onProgress must be a function");
}

/** A pretrained BERT encoder, with its tokenizer. As a Model, it takes `BertInputs` and gives the last hidden state. */
export class Bert extends Model<Named<Value>> {
  readonly hiddenSize: number;
  /** The most tokens that `tokenize` gives and `embed` reads, the special ones included. */
  readonly maxLength: number;
  readonly #network: Network;
  readonly #embedding: TracedFunction<AttributesOf<"poolTokens">>;
  readonly #tokenizer: Tokenizer | undefined;
  readonly #settings: SentenceSettings;

  /** @internal */
  constructor(
    network: Network,
    [hiddenSize, positions]: Uint32Array,
    tokenizer: Tokenizer | undefined,
    settings: SentenceSettings,
  ) {
    super(network);
    this.#network = network;
    this.#tokenizer = tokenizer;
    this.#settings = settings;
    this.#embedding = new TracedFunction(network.store, network.life, {
      build(trace, [values], pooling) {
        const inputs = values as Named<Value>;
        const hidden = forward(network.design, trace, inputs, false) as Value;
        return trace.add("poolTokens", [hidden, inputs.attentionMask], pooling);
      },
    });
    this.hiddenSize = hiddenSize;
    const stated = [settings.maxLength, tokenizer?.limit].find((limit) => Number.isInteger(limit) && limit! >= 2);
    this.maxLength = Math.min(stated ?? Infinity, positions);
  }

  /** With the special tokens, cut to the model's length limit. */
  tokenize(text: string): number[] {
    if (typeof text !== "string") throw new RlxError("argument", `expected a string to tokenize, not ${typeof text}`);
    if (!this.#tokenizer) {
      throw new RlxError("unsupported", "this model came with neither tokenizer.json nor vocab.txt: use forward");
    }
    return this.#tokenizer.encode(this.#settings.lowercase ? text.toLowerCase() : text, this.maxLength);
  }

  /** The last hidden state, [batch, length, hiddenSize]. */
  async forward(inputs: BertInputs): Promise<Tensor> {
    return (await this.bind(ownInputs(inputs)).run()) as Tensor;
  }

  /** [texts, hiddenSize]. The defaults are what the model's files say; without those, the masked mean, normalised. */
  async embed(texts: string | string[], options: EmbedOptions = {}): Promise<Tensor> {
    const list = typeof texts === "string" ? [texts] : texts;
    if (!Array.isArray(list)) throw new RlxError("argument", "embed: expected a string or an array of strings");
    checkEmbedOptions(options);
    const { pooling = this.#settings.pooling, normalize = this.#settings.normalize, signal, onProgress } = options;
    if (this.#settings.unsupported && !options.pooling) {
      const reason = `the model's files ask for ${this.#settings.unsupported}, which is not supported`;
      throw new RlxError("unsupported", `embed: ${reason}; name a pooling to go on without it`);
    }
    signal?.throwIfAborted();
    this.#network.life.check();

    const pacer = new Pacer();
    const sequences: number[][] = [];
    for (const text of [...list]) {
      sequences.push(this.tokenize(text));
      await pacer.pause();
      signal?.throwIfAborted();
    }

    const [total, width] = [sequences.length, this.hiddenSize];
    const data = new Float32Array(total * width);
    let done = 0;
    for (const batch of planBatches(sequences, this.maxLength, BATCH_TOKENS[this.backend])) {
      await pacer.pause();
      signal?.throwIfAborted();
      const inputs = this.#network.feeds(this.#network.checkBatch(pad(sequences, batch)));
      const pooled = (await this.#embedding.bind([inputs], { cls: pooling === "cls", normalize }).run()) as Tensor;
      batch.rows.forEach((row, i) => data.set(pooled.data.subarray(i * width, (i + 1) * width), row * width));
      done += batch.rows.length;
      onProgress?.({ done, total });
    }
    return { data, shape: [total, width] };
  }

  /** Compiles a size ahead of its first use. Weights are neither reloaded nor copied. */
  async recompile(batch: number, length: number): Promise<void> {
    const shape = checkShape([check.whole(batch, "batch", 1), check.whole(length, "length", 1)], "the size");
    this.bind({ data: new Int32Array(sizeOf(shape)), shape });
    await this.#network.store.session.finish();
  }

  override explain(inputs: BertInputs | Some<TensorLike | Variable>): string {
    return super.explain(ownInputs(inputs));
  }

  override async profile(inputs: BertInputs | Some<TensorLike | Variable>): Promise<ProfileRow[]> {
    return super.profile(ownInputs(inputs));
  }
}

watchArguments<Bert, Model>(Bert.prototype, { embed: 2 });

/** @internal */
export function loadBert(source: Source, options: LoadOptions = {}): Promise<Bert> {
  check.fields(options, "loadBert", LOAD_OPTIONS);
  return withRepository(source, options, (repository) =>
    withNetwork(repository, BERT, options, async ({ network, architecture, loadWeights }) => {
      const [tokenizer, settings] = await Promise.all([
        loadTokenizer(repository),
        loadSentenceSettings(repository),
        loadWeights(),
      ]);
      return new Bert(network, architecture.sizes(), tokenizer, settings);
    }),
  );
}
