import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { withRepository } from "../hub/repository.js";
import { streamWeights } from "../hub/weights.js";
import { Resource } from "../resource.js";
import type { Backend, KernelTime, LoadOptions, Source, Tensor, TensorLike } from "../types.js";
import { pad, planBatches } from "./batches.js";
import { Encoder } from "./encoder.js";
import { withNetwork } from "./load.js";
import { type SentenceSettings, loadSentenceSettings } from "./sentence.js";
import { type Tokenizer, loadTokenizer } from "./tokenizer.js";

/** Each is [batch, length]. By default every token is attended to, has type 0, and is numbered from 0. */
export interface BertInputs {
  inputIds: TensorLike;
  attentionMask?: TensorLike;
  tokenTypeIds?: TensorLike;
  positionIds?: TensorLike;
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
  const { pooling, normalize, signal, onProgress } = options;
  need(pooling === undefined || pooling === "mean" || pooling === "cls", `pooling must be "mean" or "cls"`);
  need(normalize === undefined || typeof normalize === "boolean", "normalize must be true or false");
  need(signal === undefined || signal instanceof AbortSignal, "signal must be an AbortSignal");
  need(onProgress === undefined || typeof onProgress === "function", "onProgress must be a function");
}

/** A pretrained BERT encoder, with its tokenizer. */
export class Bert extends Resource {
  readonly backend: Backend;
  readonly hiddenSize: number;
  /** The most tokens that `tokenize` gives and `embed` reads, the special ones included. */
  readonly maxLength: number;
  readonly #network: Encoder;
  readonly #tokenizer: Tokenizer | undefined;
  readonly #settings: SentenceSettings;

  /** @internal */
  constructor(network: Encoder, tokenizer: Tokenizer | undefined, settings: SentenceSettings) {
    super(network);
    this.#network = network;
    this.#tokenizer = tokenizer;
    this.#settings = settings;
    this.backend = network.backend;
    this.hiddenSize = network.hiddenSize;
    const stated = [settings.maxLength, tokenizer?.limit].find((limit) => Number.isInteger(limit) && limit! >= 2);
    this.maxLength = Math.min(stated ?? Infinity, network.maxLength);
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
    return this.#network.run(inputs);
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
      const pooled = await this.#network.run(pad(sequences, batch), { mode: pooling, normalize });
      batch.rows.forEach((row, i) => data.set(pooled.data.subarray(i * width, (i + 1) * width), row * width));
      done += batch.rows.length;
      onProgress?.({ done, total });
    }
    return { data, shape: [total, width] };
  }

  /** Compiles a size ahead of its first use. Weights are neither reloaded nor copied. */
  async recompile(batch: number, length: number): Promise<void> {
    await this.#network.compile(batch, length);
  }

  /** The kernels and buffers that `forward` compiles to for these inputs, as text. */
  explain(inputs: BertInputs): string {
    return this.#network.prepare(inputs)[0].handle.explain();
  }

  /** The time of each kernel in one real run of `forward`. */
  async profile(inputs: BertInputs): Promise<KernelTime[]> {
    const [plan, tensors] = this.#network.prepare(inputs);
    return plan.profile(tensors);
  }
}

/** @internal */
export function loadBert(source: Source, options: LoadOptions = {}): Promise<Bert> {
  const build = (json: string) => new Encoder(json, options);
  return withRepository(source, options, (repository) =>
    withNetwork(repository, build, async (network) => {
      const [tokenizer, settings] = await Promise.all([
        loadTokenizer(repository),
        loadSentenceSettings(repository),
        streamWeights(repository, network),
      ]);
      network.finishLoading();
      return new Bert(network, tokenizer, settings);
    }),
  );
}
