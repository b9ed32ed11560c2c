import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { fetched } from "../core/fetched.js";
import { RlxError } from "../errors.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import { withRepository } from "../hub/repository.js";
import { watchArguments } from "../ignored.js";
import { LOAD_OPTIONS } from "../model/loading.js";
import { Signature } from "../model/signature.js";
import { loadEncoder } from "../tokenizer/files.js";
import { Tokenizer, noVocabulary } from "../tokenizer/tokenizer.js";
import type { Batches } from "../training/options.js";
import type {
  EmbedOptions,
  Entity,
  Files,
  JobOptions,
  Named,
  Scored,
  Source,
  Tensor,
  Text,
  TextExample,
  TextModelOptions,
} from "../types.js";
import { AdaptableModel } from "./adapting.js";
import { type Architecture, type Wanted, checkLabels, withArchitecture } from "./architecture.js";
import { inputsOf, runInBatches, trainingLength } from "./batches.js";
import { findEntities } from "./entities.js";
import { batchesOf } from "./examples.js";
import { exportFiles } from "./export.js";
import { Job } from "./job.js";
import { lastLayers } from "./layers.js";
import { type Plan, loadWeights } from "./load.js";
import { scored } from "./scores.js";
import { loadSentenceSettings, plainSettings } from "./sentence.js";
import { TEXT_PORTS, Texts, embedding, pool } from "./texts.js";

/**
 * A pretrained text encoder, with its tokenizer and its head. Its inputs are `inputIds`, `attentionMask` and, where it
 * has them, `tokenTypeIds`. It gives the head's logits or, without a head, the last hidden state.
 */
export class TextModel extends AdaptableModel<Named<Value>> {
  /** In the order of the logits. Empty without a head. */
  readonly labels: string[];
  /** The most tokens that it reads of a text, the special ones included. */
  readonly maxLength: number;
  /** The prompts that its files have, by name. */
  readonly prompts: Named<string>;
  readonly #texts: Texts;
  #tokenizer?: Tokenizer;

  /** @internal */
  constructor(texts: Texts) {
    super(texts.loaded);
    this.#texts = texts;
    this.labels = [...texts.loaded.labels];
    this.maxLength = texts.maxLength;
    this.prompts = { ...texts.settings.prompts };
  }

  get tokenizer(): Tokenizer {
    return (this.#tokenizer ??= new Tokenizer(this.#texts.encoder));
  }

  /**
   * [texts, features], as the model's files say; without those, the tokens' mean, normalised. `prompt` goes before each
   * text: one of `prompts` by its name, or else that text itself.
   */
  async embed(texts: string | string[], options: EmbedOptions & { prompt?: string } = {}): Promise<Tensor> {
    return this.#texts.embed(texts, check.only(options, "pooling normalize prompt signal onProgress"));
  }

  #run = async (inputs: Named<Tensor>) => (await this.bind(inputs).run()) as Tensor;

  async #eachText<T>(texts: unknown[], options: JobOptions, result: (logits: Tensor["data"]) => T): Promise<T[]> {
    const job = new Job(this.#texts.loaded, check.only(options, "signal onProgress"));
    const sequences = await job.map([...texts.entries()], ([at, text]) => this.#texts.encode(text, `text ${at}`));
    const results = new Array<T>(texts.length);
    await runInBatches(this.#texts.loaded, sequences, job, this.#run, (logits, at) => (results[at] = result(logits)));
    return results;
  }

  /** For each text or pair, every label, best first. */
  async classify(texts: Text[], options: JobOptions = {}): Promise<Scored[][]> {
    const { loaded } = this.#texts;
    if (loaded.architecture.task !== "whole") throw loaded.architecture.refusal("classify", "for whole texts");
    // As in transformers' pipeline, an empty second text is none.
    const lacksSecond = (text: Text) => Array.isArray(text) && text.length === 2 && text[1] === "";
    const list = check.list(texts, "the texts").map((text) => (lacksSecond(text) ? text[0] : text));
    return this.#eachText(list, options, (logits) => scored(loaded, logits));
  }

  /** A cross-encoder's raw score for each passage, in the passages' order. */
  async rank(query: string, passages: string[], options: JobOptions = {}): Promise<number[]> {
    const { architecture, labels } = this.#texts.loaded;
    if (architecture.task !== "whole" || labels.length !== 1) throw architecture.refusal("rank", "with one score");
    check.text(query, "the query");
    const pairs = check
      .list(passages, "the passages")
      .map((passage, at) => [query, check.text(passage, `passage ${at}`)]);
    return this.#eachText(pairs, options, (logits) => logits[0]);
  }

  /** Whole words, grouped as by transformers' "first" strategy. `text.slice(start, end)` is the entity. Any length. */
  async entities(text: string, options: JobOptions = {}): Promise<Entity[]> {
    const { architecture } = this.#texts.loaded;
    if (architecture.task !== "tokens") throw architecture.refusal("entities", "for tokens");
    const job = new Job(this.#texts.loaded, check.only(options, "signal onProgress"));
    return findEntities(this.#texts, check.text(text, "the text"), job, this.#run);
  }

  /** For `fit` and `evaluate`. Texts of similar length go together. By default, shuffled batches of 32. */
  batches(
    examples: TextExample[],
    options: { batchSize?: number; shuffle?: boolean; maxLength?: number } = {},
  ): Batches {
    const { architecture, network } = this.#texts.loaded;
    network.life.check();
    if (!architecture.hasHead) throw architecture.refusal("batches", "to train");
    return batchesOf(this.#texts, examples, options);
  }

  /** These texts as one batch of the model's inputs, padded to one of a few lengths. */
  preprocess(texts: Text[], options: { prompt?: string; maxLength?: number } = {}): Named<Tensor> {
    const { prompt, maxLength } = check.only(options, "prompt maxLength");
    const how = { prompt: this.#texts.promptOf(prompt), limit: this.#texts.limitOf(maxLength) };
    const sequences = check.list(texts, "the texts").map((text, at) => this.#texts.encode(text, `text ${at}`, how));
    const longest = sequences.reduce((most, { ids }) => Math.max(most, ids.length), 1);
    return inputsOf(this.#texts.loaded, sequences, trainingLength(longest, how.limit));
  }

  /** Inside a loss or another model: what `embed` gives, from this model's last hidden state and the attention mask. */
  pool(
    hidden: Value,
    attentionMask: Value,
    options: { pooling?: "mean" | "cls"; normalize?: boolean; prompt?: string } = {},
  ): Value {
    const { architecture, network } = this.#texts.loaded;
    const how = this.#texts.pooledBy(check.only(options, "pooling normalize prompt"));
    network.life.check();
    const caller = Trace.current("pool");
    const build = (trace: Trace) => pool(architecture, trace, hidden, attentionMask, how);
    return caller.store === network.store ? build(caller) : caller.calling(network.store, false, build);
  }

  /** For a trainer's `trainable`: the head, and this many of the last layers. */
  lastLayers(count: number): (name: string) => boolean {
    return lastLayers(this.#texts.loaded, count);
  }

  /** Its own weights as they now are, in f32, as a folder's files. `from_pretrained` reads them, and so does `loadTextModel`. */
  exportFiles(): Promise<Files> {
    return exportFiles(this.#texts.loaded);
  }
}

watchArguments<TextModel, AdaptableModel>(TextModel.prototype, {
  embed: 2,
  classify: 2,
  rank: 3,
  entities: 2,
  batches: 2,
  preprocess: 2,
  pool: 3,
});

function wantedBy({ labels, task }: TextModelOptions): Wanted | undefined {
  if (labels === undefined) {
    if (task !== undefined) throw new RlxError("argument", "task is for a fresh head, so it needs labels");
    return undefined;
  }
  const isForTokens = check.oneOf(task ?? "classify", "task", ["classify", "entities"]) === "entities";
  return { task: isForTokens ? "tokens" : "whole", labels: checkLabels(labels) };
}

function accept({ outline, name }: Architecture): void {
  if (outline.inputs === 1) throw new RlxError("unsupported", `"${name}" is an image model: use loadImageModel`);
}

async function loadFromOnnx(source: Source, file: string, options: TextModelOptions): Promise<TextModel> {
  check.expect(/\.onnx$/i.test(file), "file", "the name of an .onnx file", file);
  if (options.labels !== undefined) {
    throw new RlxError("unsupported", "labels cannot go with file: a fresh head needs the repository's safetensors");
  }
  // A wrong backend is refused before anything is downloaded.
  chooseBackend(options, 0);
  const { loadOnnxText } = await fetched(import("./onnx-text.js"));
  return withRepository(source, options, async (repository) => {
    const onFailure = new Set<{ dispose(): void }>();
    try {
      const loaded = await loadOnnxText(repository, file, options, onFailure);
      const settings = await loadSentenceSettings(repository, loaded.architecture);
      if (settings.folders.length > 0) {
        throw new RlxError("unsupported", "a Dense module cannot follow an ONNX file: leave out the option file");
      }
      const encoder = await loadEncoder(repository, loaded.architecture.config, settings.lowercase);
      return new TextModel(new Texts(loaded, encoder ?? noVocabulary(), settings));
    } catch (error) {
      for (const made of onFailure) made.dispose();
      throw error;
    }
  });
}

/** @internal */
export function loadTextModel(source: Source, options: TextModelOptions = {}): Promise<TextModel> {
  const { file } = check.only(options, `${LOAD_OPTIONS} labels task file`);
  const wanted = wantedBy(options);
  if (file !== undefined) return loadFromOnnx(source, check.text(file, "file"), options);
  return withRepository(source, options, (repository) =>
    withArchitecture(repository, { wanted, accept }, async (architecture, onFailure) => {
      // A fresh head makes it a plain classifier, as in transformers.
      const settings = wanted ? plainSettings(architecture) : await loadSentenceSettings(repository, architecture);
      const encoder = await loadEncoder(repository, architecture.config, settings.lowercase);
      const plan: Plan = {
        signature: new Signature(TEXT_PORTS.slice(0, architecture.outline.inputs)),
        modules: { folders: settings.folders, forward: (trace, inputs) => embedding(architecture, trace, inputs) },
      };
      const loaded = await loadWeights(repository, architecture, plan, options, onFailure);
      return new TextModel(new Texts(loaded, encoder ?? noVocabulary(), settings));
    }),
  );
}
