import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Value } from "../graph/value.js";
import type { Variable } from "../graph/variable.js";
import { withRepository } from "../hub/repository.js";
import { watchArguments } from "../ignored.js";
import { LOAD_OPTIONS } from "../model/loading.js";
import { Model } from "../model/model.js";
import { Signature } from "../model/signature.js";
import { isNamed } from "../some.js";
import { checkShape, sizeOf } from "../tensor.js";
import { loadEncoder } from "../tokenizer/files.js";
import { noVocabulary } from "../tokenizer/tokenizer.js";
import type { EmbedOptions, LoadOptions, Named, ProfileRow, Some, Source, Tensor, TensorLike } from "../types.js";
import { type Architecture, withArchitecture } from "./architecture.js";
import { type Plan, loadWeights } from "./load.js";
import { loadSentenceSettings } from "./sentence.js";
import { TEXT_PORTS, Texts } from "./texts.js";

/** Each is [batch, length]. By default every token is attended to, has type 0, and is numbered from 0. */
export type BertInputs = {
  inputIds: TensorLike;
  attentionMask?: TensorLike;
  tokenTypeIds?: TensorLike;
  positionIds?: TensorLike;
};

const SIGNATURE = new Signature([
  ...TEXT_PORTS,
  { ...TEXT_PORTS[0], name: "positionIds", usual: (position, [, length]) => position % length },
]);

/** An ONNX file has no optional inputs, so it numbers the positions itself. */
const PLAN: Plan = { signature: SIGNATURE, exportedInputs: () => ({ ports: TEXT_PORTS }) };

/** `forward`, `explain` and `profile` take an object that has other fields too. */
function ownInputs(inputs: BertInputs | Some<TensorLike | Variable>): Some<TensorLike | Variable> {
  if (!isNamed<unknown>(inputs) && !("inputIds" in Object(inputs))) return inputs;
  const { inputIds, attentionMask, tokenTypeIds, positionIds } = inputs as Named<TensorLike>;
  check.fields(inputs as object, "forward", "inputIds attentionMask tokenTypeIds positionIds");
  return { inputIds, attentionMask, tokenTypeIds, positionIds };
}

/** A pretrained BERT encoder, with its tokenizer. As a Model, it takes `BertInputs` and gives the last hidden state. */
export class Bert extends Model<Named<Value>> {
  readonly hiddenSize: number;
  /** The most tokens that `tokenize` gives and `embed` reads, the special ones included. */
  readonly maxLength: number;
  readonly #texts: Texts;

  /** @internal */
  constructor(texts: Texts) {
    super(texts.loaded.network);
    this.#texts = texts;
    this.hiddenSize = texts.loaded.architecture.outline.width;
    this.maxLength = texts.maxLength;
  }

  /** With the special tokens, cut to the model's length limit. */
  tokenize(text: string): number[] {
    return this.#texts.encode(check.text(text, "the text to tokenize"), "").ids;
  }

  /** The last hidden state, [batch, length, hiddenSize]. */
  async forward(inputs: BertInputs): Promise<Tensor> {
    return (await this.bind(ownInputs(inputs)).run()) as Tensor;
  }

  /** [texts, hiddenSize]. The defaults are what the model's files say; without those, the masked mean, normalised. */
  async embed(texts: string | string[], options: EmbedOptions = {}): Promise<Tensor> {
    const { pooling, normalize, signal, onProgress } = check.fields(
      options,
      "embed",
      "pooling normalize signal onProgress",
    );
    const { refusal } = this.#texts.settings;
    if (refusal && !pooling) {
      throw new RlxError("unsupported", `embed: ${refusal.message}; name a pooling to go on without it`);
    }
    return this.#texts.embed(texts, { pooling, normalize, signal, onProgress });
  }

  /** Compiles a size ahead of its first use. Weights are neither reloaded nor copied. */
  async recompile(batch: number, length: number): Promise<void> {
    const shape = checkShape([check.whole(batch, "batch", 1), check.whole(length, "length", 1)], "the size");
    this.bind({ data: new Int32Array(sizeOf(shape)), shape });
    await this.#texts.loaded.network.store.session.finish();
  }

  override explain(inputs: BertInputs | Some<TensorLike | Variable>): string {
    return super.explain(ownInputs(inputs));
  }

  override async profile(inputs: BertInputs | Some<TensorLike | Variable>): Promise<ProfileRow[]> {
    return super.profile(ownInputs(inputs));
  }
}

watchArguments<Bert, Model>(Bert.prototype, { embed: 2 });

function accept({ outline, name }: Architecture): void {
  if (outline.class === "Bert") return;
  const loader = outline.inputs > 1 ? "loadTextModel" : "loadImageModel";
  throw new RlxError("unsupported", `the architecture "${name}" is not "bert": use ${loader}`);
}

/** `forward` needs no tokenizer, so one that is not supported fails only when it is used. */
function asReason(error: unknown): RlxError {
  if (error instanceof RlxError && error.code === "unsupported") return error;
  throw error;
}

/** @internal */
export function loadBert(source: Source, options: LoadOptions = {}): Promise<Bert> {
  check.fields(options, "loadBert", LOAD_OPTIONS);
  return withRepository(source, options, (repository) =>
    withArchitecture(repository, { wanted: { task: "hidden", labels: 0 }, accept }, async (architecture, onFailure) => {
      const settings = await loadSentenceSettings(repository, architecture, true);
      const [encoder, loaded] = await Promise.all([
        loadEncoder(repository, architecture.config, settings.lowercase).catch(asReason),
        loadWeights(repository, architecture, PLAN, options, onFailure),
      ]);
      return new Bert(new Texts(loaded, encoder ?? noVocabulary(), settings));
    }),
  );
}
