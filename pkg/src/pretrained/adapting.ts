// A text or image model as the base of adapters.
import type { Adapter } from "../adapters/adapter.js";
import { Adapters } from "../adapters/adapters.js";
import { type Attached, type Base, layersOf } from "../adapters/base.js";
import type { AdapterLoadOptions, AdapterOptions, AdapterTrainOptions } from "../adapters/types.js";
import { RlxError } from "../errors.js";
import type { Value } from "../graph/value.js";
import { watchArguments } from "../ignored.js";
import type { Design } from "../model/design.js";
import { Model } from "../model/model.js";
import { Network } from "../model/network.js";
import { Trainer } from "../training/trainer.js";
import type { Some, Source } from "../types.js";
import { type Loaded, useAdapter } from "./load.js";

const ATTENTION: [RegExp, string][] = [
  [/attention\.(q|k|v)(uery|ey|alue)$/, "$1_proj"],
  [/attention\.output\.dense$/, "attention.o_proj"],
];

/** By class: how transformers 5 names the modules whose weights have kept their older names. */
const RENAMED: Record<string, [RegExp, string][] | undefined> = {
  Dinov2: ATTENTION,
  ViT: [
    ...ATTENTION,
    [/encoder\.layer\./, "layers."],
    [/intermediate\.dense$/, "mlp.fc1"],
    [/output\.dense$/, "mlp.fc2"],
  ],
};

function trainerOf({ architecture, network }: Loaded, adapter: Attached, options: AdapterTrainOptions): Trainer {
  const { recompute, loss = architecture.hasHead ? "crossEntropy" : undefined, ...others } = options;
  if (loss === undefined) throw new RlxError("argument", "the model has no head, so its adapter needs the option loss");
  const design: Design = {
    signature: network.design.signature,
    forward: (own, inputs) =>
      own.calling(network.store, false, (base) => architecture.adapted({ base, own, adapter, recompute }, inputs)),
  };
  return new Trainer(new Network(adapter.store, design, network.work), { ...others, loss });
}

function baseOf(loaded: Loaded): Base {
  const { architecture, network, hubId } = loaded;
  const { outline, task, hasHead, handle } = architecture;
  const { store } = network;
  const renamed = (name: string) => (RENAMED[outline.class] ?? []).reduce((name, rule) => name.replace(...rule), name);
  const taskOfText = task === "whole" ? "SEQ_CLS" : task === "tokens" ? "TOKEN_CLS" : "FEATURE_EXTRACTION";
  return {
    life: network.life,
    backend: store.backend,
    seed: store.seed,
    hubId,
    task: outline.longest > 0 ? taskOfText : null,
    layers: layersOf(handle.adaptable(), renamed),
    // BERT's pooler is a part of its body, unless the files lacked it.
    head: hasHead ? outline.head.filter((layer) => !(layer.includes(".pooler.") && loaded.hasPooler)) : [],
    weights: store.weights.list,
    unused: outline.unused || undefined,
    trainer: (adapter, options) => trainerOf(loaded, adapter, options),
    fillCopies: (adapter) => adapter.handle.copy_weights(adapter.store.handle, store.handle),
    onSwitch: (adapter) => useAdapter(loaded, adapter),
  };
}

/** A model from a hub, whose layers can take LoRA adapters. */
export class AdaptableModel<Input = Some<Value>> extends Model<Input> {
  readonly #loaded: Loaded;
  #made?: Adapters;

  /** @internal */
  constructor(loaded: Loaded) {
    super(loaded.network);
    this.#loaded = loaded;
  }

  get #adapters(): Adapters {
    this.#loaded.network.life.check();
    this.#loaded.architecture.checkLayersKnown("an adapter");
    return (this.#made ??= new Adapters(baseOf(this.#loaded)));
  }

  /** LoRA, by PEFT's module names, with a copy of the head to train. The new adapter is the one in use. */
  addAdapter(options: AdapterOptions = {}): Adapter {
    return this.#adapters.add(options);
  }

  /** From PEFT's files. It is then the one in use. One that is refused changes nothing. */
  async loadAdapter(source: Source, options: AdapterLoadOptions = {}): Promise<Adapter> {
    return this.#adapters.load(source, options);
  }

  /** The one in use; null for the base model. */
  get adapter(): Adapter | null {
    return this.#made?.current ?? null;
  }

  set adapter(adapter: Adapter | null) {
    this.#adapters.current = adapter;
  }
}

watchArguments<AdaptableModel, Model>(AdaptableModel.prototype, { addAdapter: 1, loadAdapter: 2 });
