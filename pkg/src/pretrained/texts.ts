// A text model's way from strings to tokens, and from hidden states to embeddings. `Bert` and `TextModel` share it.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Pooling } from "../generated/relaxed.js";
import { TracedFunction } from "../graph/function.js";
import { Graph } from "../graph/graph.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Port } from "../model/signature.js";
import type { Encoder, Sequence } from "../tokenizer/encoder.js";
import type { EmbedOptions, Named, Tensor } from "../types.js";
import type { Architecture } from "./architecture.js";
import { runInBatches } from "./batches.js";
import { Job } from "./job.js";
import type { Loaded } from "./load.js";
import type { SentenceSettings } from "./sentence.js";

const TOKENS = { shape: ["length"], dtype: "i32" } as const;

/** An architecture takes the first two, or all three. */
export const TEXT_PORTS: Port[] = [
  { name: "inputIds", ...TOKENS },
  { name: "attentionMask", ...TOKENS, usual: () => 1 },
  { name: "tokenTypeIds", ...TOKENS, usual: () => 0 },
];

/** What changes the graph of an embedding. */
interface Pooled {
  pooling?: Pooling;
  normalize?: boolean;
  /** How many tokens at the start are left out. */
  skipped?: number;
  keptWidth?: number;
}

/** [batch, features]. */
export function pool({ handle }: Architecture, trace: Trace, hidden: Value, mask: Value, how: Pooled): Value {
  const { pooling, normalize, skipped = 0, keptWidth } = how;
  const nodeOfHidden = trace.node(hidden, "the hidden states");
  trace.node(mask, "the mask");
  const kept = skipped > 0 ? mask.mul(new Graph(trace).arange(mask.shape.at(-1)!).ge(skipped)) : mask;
  const mayNormalize = normalize === undefined;
  const whole = trace.value(
    handle.pool(trace.handle, nodeOfHidden, trace.node(kept, "the mask"), pooling, mayNormalize),
  );
  trace.recorder?.native(trace, whole, { handle, pooled: { hidden, mask: kept, pooling, mayNormalize } });
  // As in sentence-transformers, the files' own Normalize comes before the cut, and the caller's after it.
  const vectors = whole.slice(1, 0, keptWidth);
  return normalize ? vectors.normalize(1) : vectors;
}

export function embedding(architecture: Architecture, trace: Trace, inputs: Named<Value>, how: Pooled = {}): Value {
  return pool(architecture, trace, architecture.output(trace, inputs, "hidden"), inputs.attentionMask, how);
}

export class Texts {
  /** The most tokens that the model reads of a text, the special ones included. */
  readonly maxLength: number;
  readonly #encoder: Encoder | RlxError;
  readonly #embedding: TracedFunction<Pooled>;

  /** `encoder` may be the reason why there is none. */
  constructor(
    readonly loaded: Loaded,
    encoder: Encoder | RlxError,
    readonly settings: SentenceSettings,
  ) {
    const { architecture, network } = loaded;
    const limits = [settings.maxLength, encoder instanceof RlxError ? undefined : encoder.habits.limit];
    const stated = limits.find((limit) => Number.isInteger(limit) && limit! >= 2);
    this.maxLength = Math.min(stated ?? Infinity, architecture.outline.longest);
    this.#encoder = encoder;
    this.#embedding = new TracedFunction(network.store, network.life, {
      build: (trace, [inputs], how) => embedding(architecture, trace, inputs as Named<Value>, how),
    });
  }

  get encoder(): Encoder {
    if (this.#encoder instanceof RlxError) throw this.#encoder;
    return this.#encoder;
  }

  /** For the option of that name. */
  limitOf(maxLength: number | undefined): number {
    const { longest } = this.loaded.architecture.outline;
    if (maxLength === undefined) return this.maxLength;
    check.expect(check.whole(maxLength, "maxLength", 1) <= longest, "maxLength", `at most ${longest}`, maxLength);
    return maxLength;
  }

  /** `text` is a string, or a pair of them. `title` is for errors. */
  encode(text: unknown, title: string, { limit = this.maxLength, prompt = "" } = {}): Sequence {
    const parts: unknown[] = Array.isArray(text) && text.length === 2 ? [...text] : [text];
    const isText = parts.every((part) => typeof part === "string");
    check.expect(isText, title, "a string, or a pair of strings", text);
    parts[0] = prompt + parts[0];
    return this.encoder.encode(parts as string[], limit);
  }

  /** The text that goes before each text, for a prompt's name or its text. */
  promptOf(prompt: string | undefined): string {
    const { prompts, defaultPrompt } = this.settings;
    if (prompt === undefined) return defaultPrompt;
    return Object.hasOwn(prompts, check.text(prompt, "prompt")) ? prompts[prompt] : prompt;
  }

  /** Checks the options that say how to pool. */
  pooledBy({ pooling, normalize, prompt: given }: EmbedOptions & { prompt?: string }): Pooled {
    if (pooling !== undefined) check.oneOf(pooling, "pooling", ["mean", "cls"]);
    if (normalize !== undefined) check.flag(normalize, "normalize");
    const { poolsPrompt, keptWidth } = this.settings;
    const prompt = this.promptOf(given);
    if (poolsPrompt || !prompt) return { pooling, normalize, keptWidth };
    const { ids } = this.encode(prompt, "prompt");
    return { pooling, normalize, keptWidth, skipped: ids.length - Number(this.encoder.isSpecial(ids.at(-1)!)) };
  }

  async embed(texts: string | string[], options: EmbedOptions & { prompt?: string }): Promise<Tensor> {
    const list = typeof texts === "string" ? [texts] : texts;
    check.expect(Array.isArray(list), "embed: the texts", "a string or an array of strings", texts);
    const { network } = this.loaded;
    const how = this.pooledBy(options);
    const prompt = this.promptOf(options.prompt);
    const job = new Job(this.loaded, options);
    network.life.check();
    const encode = (text: string) => this.encode(check.text(text, "embed: each text"), "", { prompt });
    const sequences = await job.map([...list], encode);

    const width = this.#widthOf(how);
    const data = new Float32Array(sequences.length * width);
    const run = async (inputs: Named<Tensor>) =>
      (await this.#embedding.bind([network.feeds(network.checkBatch(inputs))], how).run()) as Tensor;
    await runInBatches(this.loaded, sequences, job, run, (vector, row) => data.set(vector, row * width));
    return { data, shape: [sequences.length, width] };
  }

  #widthOf(how: Pooled): number {
    const { architecture, network } = this.loaded;
    network.life.check();
    return Trace.run(network.store.handle.trace(), network.store, (trace) => {
      const hidden = trace.input([1, 1, architecture.outline.width], "f32");
      return pool(architecture, trace, hidden, trace.input([1, 1], "i32"), how).shape[1];
    });
  }
}
