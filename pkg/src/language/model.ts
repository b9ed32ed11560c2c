import type { Adapter } from "../adapters/adapter.js";
import { Adapters } from "../adapters/adapters.js";
import type { AdapterLoadOptions, AdapterOptions } from "../adapters/types.js";
import { watchArguments } from "../ignored.js";
import { Resource } from "../resource.js";
import { Tokenizer, noVocabulary } from "../tokenizer/tokenizer.js";
import type { Batches } from "../training/options.js";
import type { Backend, Source, Tensor } from "../types.js";
import { baseOf } from "./adapting.js";
import { Answer } from "./answer.js";
import type { Engine } from "./engine.js";
import { batchesOf } from "./examples.js";
import { piecesOf } from "./pieces.js";
import { type Conventions, checkFit, checkIds, idsOf } from "./prompt.js";
import { type Request, requestOf } from "./request.js";
import { Turns } from "./turns.js";
import type { BatchOptions, GenerateOptions, Generated, Prompt } from "./types.js";

/** Who reads an answer as it is written. */
interface Reader {
  write(piece: string): void;
  left: AbortSignal;
}

/** A model that continues a text or answers in a conversation. Calls that overlap take turns. */
export class LanguageModel extends Resource {
  readonly backend: Backend;
  /** The most tokens in a prompt and its answer together. */
  readonly contextLength: number;
  readonly #engine: Engine;
  readonly #conventions: Conventions;
  readonly #tokenizer?: Tokenizer;
  readonly #turns = new Turns();
  readonly #adapters: Adapters;
  /** Decides the shuffling. */
  readonly #seed: number;
  /** For the next call that has no seed of its own. */
  #nextSeed: number;

  /** @internal */
  constructor(engine: Engine, conventions: Conventions, { seed, hubId }: { seed?: number; hubId?: string }) {
    super(engine.life);
    this.backend = engine.backend;
    this.contextLength = engine.contextLength;
    this.#engine = engine;
    this.#conventions = conventions;
    this.#tokenizer = conventions.encoder && new Tokenizer(conventions.encoder);
    this.#seed = seed ?? 0;
    this.#nextSeed = seed ?? Math.floor(Math.random() * 2 ** 32);
    this.#adapters = new Adapters(baseOf(engine, this.#seed, hubId));
  }

  get tokenizer(): Tokenizer {
    if (!this.#tokenizer) throw noVocabulary();
    return this.#tokenizer;
  }

  /** What a prompt shares with the last call is not computed again. */
  async generate(prompt: Prompt, options: GenerateOptions = {}): Promise<Generated> {
    return this.#answer(this.#request(prompt, options));
  }

  /** The same text in pieces, never half a character. It starts at the first read, and leaving the loop stops it. */
  stream(prompt: Prompt, options: GenerateOptions = {}): AsyncIterable<string> {
    let request: Request;
    try {
      request = this.#request(prompt, options);
    } catch (error) {
      // Like every other failure, it comes from the loop.
      return piecesOf(
        () => Promise.reject(error),
        () => {},
      );
    }
    return piecesOf(
      (write, left) => this.#answer(request, { write, left }),
      () => this.#check(request),
    );
  }

  /** [tokens, vocabulary]: for each token, the scores of the one after it. */
  async logits(ids: ArrayLike<number>): Promise<Tensor> {
    this.#engine.life.check();
    const checked = checkFit(checkIds(ids), this.#engine);
    const adapter = this.#adapters.attached;
    return this.#turns.take(async (myTurn) => {
      await myTurn();
      await this.#engine.use(adapter);
      return this.#engine.logits(checked);
    });
  }

  /** LoRA, by PEFT's module names. The new adapter is the one in use. */
  addAdapter(options: AdapterOptions = {}): Adapter {
    return this.#adapters.add(options);
  }

  /** From PEFT's files. It is then the one in use. One that is refused changes nothing. */
  loadAdapter(source: Source, options: AdapterLoadOptions = {}): Promise<Adapter> {
    return this.#adapters.load(source, options);
  }

  /** The one in use; null for the base model. A call keeps the one that was in use when it was made. */
  get adapter(): Adapter | null {
    return this.#adapters.current;
  }

  set adapter(adapter: Adapter | null) {
    this.#adapters.current = adapter;
  }

  /**
   * For an adapter's `fit` and `evaluate`. A string is learnt as `encode` gives it; of a conversation, only the
   * assistant's turns, with their end token. Every example is read and checked before the first batch.
   */
  batches(examples: readonly Prompt[], options: BatchOptions = {}): Batches {
    this.#engine.life.check();
    return batchesOf(examples, options, { engine: this.#engine, conventions: this.#conventions, seed: this.#seed });
  }

  /** @internal The kernels of one decoding step. */
  explain(): string {
    return this.#engine.explain();
  }

  #request(prompt: Prompt, options: GenerateOptions): Request {
    return { ...requestOf(prompt, options, this.#conventions.defaults), adapter: this.#adapters.attached };
  }

  #check({ signal, adapter }: Request): void {
    signal?.throwIfAborted();
    this.#engine.life.check();
    adapter?.store.life.check();
  }

  #answer(request: Request, reader?: Reader): Promise<Generated> {
    return this.#turns.take(async (myTurn) => {
      this.#check(request);
      if (!this.#tokenizer && (reader || request.stop.length > 0)) throw noVocabulary();
      const seed = request.seed ?? this.#nextSeed++;
      const ids = await idsOf(request.prompt, this.#conventions, this.#engine);
      await myTurn(request.signal);
      return this.#write(ids, { ...request, seed }, reader);
    });
  }

  async #write(ids: number[], request: Request & { seed: number }, reader?: Reader): Promise<Generated> {
    const { encoder, defaults } = this.#conventions;
    const { prompt, maxTokens, sampling, seed, stop, onProgress } = request;
    const check = () => {
      this.#check(request);
      reader?.left.throwIfAborted();
    };
    check();
    const tokens: number[] = [];
    const count = Math.min(maxTokens, this.contextLength - ids.length);
    if (count === 0) return { text: "", tokens, reason: "length" };

    const report = (promptDone: number) =>
      onProgress?.({ promptTokens: ids.length, promptDone, newTokens: tokens.length });
    // An answer to messages is a text of its own, and the others continue their prompt.
    const answer = encoder && new Answer(encoder, "messages" in prompt ? [] : ids, stop, reader?.write);
    let hasEnded = false;
    await this.#engine.use(request.adapter);
    await this.#engine.prefill(ids, check, report);
    await this.#engine.decode(count, sampling, seed, check, (id) => {
      tokens.push(id);
      report(ids.length);
      hasEnded = defaults.endTokens.has(id);
      if (!hasEnded) answer?.add(id);
      return !hasEnded && !answer?.isStopped;
    });
    answer?.finish();
    const unlessStopped = hasEnded ? "end" : "length";
    return { text: answer?.text ?? "", tokens, reason: answer?.isStopped ? "stop" : unlessStopped };
  }
}

watchArguments<LanguageModel, Resource>(LanguageModel.prototype, {
  generate: 2,
  stream: 2,
  addAdapter: 1,
  loadAdapter: 2,
  batches: 2,
});
