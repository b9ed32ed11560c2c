// One model's adapters: making them, loading them, and which is in use.
import * as check from "../check.js";
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import type { Described } from "../generated/relaxed.js";
import { Store, withDeclarations } from "../graph/store.js";
import { withRepository } from "../hub/repository.js";
import { readSafetensors } from "../safetensors.js";
import { sameShape } from "../tensor.js";
import type { Named, Source, Tensor } from "../types.js";
import { Adapter, CONFIG_FILE, type Extras, WEIGHTS_FILE } from "./adapter.js";
import type { Attached, Base } from "./base.js";
import { type Config, checkConfig } from "./config.js";
import { freshConfig } from "./fresh.js";
import { type Layout, layoutOf } from "./layout.js";
import type { AdapterLoadOptions, AdapterOptions } from "./types.js";

const PREFIX = "base_model.model.";

/** The file must have exactly these weights. */
function checkTensors(weights: Described, tensors: Named<Tensor>): void {
  const shapes = new Map(weights.map(([name, shape]) => [name, shape]));
  const refusal = (fault: string) => new RlxError("format", `${WEIGHTS_FILE} does not fit this model: ${fault}`);
  for (const [name, { shape, data }] of Object.entries(tensors)) {
    const needed = shapes.get(name);
    if (/\.lm_head\.|\.lora_embedding_/.test(name)) {
      throw new RlxError("unsupported", `the adapter has "${name}", but embeddings and lm_head take no adapter here`);
    }
    if (!needed) throw refusal(`its tensor "${name}" is of no layer that the config adapts and that takes an adapter`);
    if (!sameShape(shape, needed)) {
      throw refusal(`its tensor "${name}" has shape ${check.show(shape)}, and not ${check.show(needed)}`);
    }
    if (!data.every(Number.isFinite)) throw new RlxError("format", `the tensor "${name}" has NaN or infinity`);
  }
  const missing = [...shapes.keys()].find((name) => !Object.hasOwn(tensors, name));
  if (missing) throw refusal(`it lacks the tensor "${missing}"`);
}

/** An adapter that was made with transformers 4 calls each layer as its weight does. */
function withNamesOf(tensors: Named<Tensor>, base: Base): Base {
  const isOlder = base.layers.some(({ name, module }) => name !== module && tensors[`${PREFIX}${name}.lora_A.weight`]);
  return isOlder ? { ...base, layers: base.layers.map((layer) => ({ ...layer, module: layer.name })) } : base;
}

export class Adapters {
  readonly #own = new WeakMap<Adapter, Attached>();
  #current: Adapter | null = null;

  constructor(private readonly base: Base) {}

  /** The one in use. Once that has been disposed, none is. */
  get attached(): Attached | undefined {
    const attached = this.#own.get(this.#current!);
    return attached?.store.life.disposed ? undefined : attached;
  }

  get current(): Adapter | null {
    return this.attached ? this.#current : null;
  }

  set current(adapter: Adapter | null) {
    this.base.life.check();
    if (adapter !== null) {
      check.expect(adapter instanceof Adapter, "adapter", "an Adapter or null", adapter);
      if (!this.#own.has(adapter)) {
        throw new RlxError("argument", "the adapter is another model's: give loadAdapter its exportFiles()");
      }
      this.#own.get(adapter)!.store.life.check();
    }
    if (adapter === this.#current) return;
    this.#current = adapter;
    this.base.onSwitch?.(this.attached);
  }

  /** With these weights, or fresh ones. Puts the new adapter in use. */
  #make(layout: Layout, extras: Extras, seed = this.base.seed, tensors?: Named<Tensor>): Adapter {
    const { life, backend } = this.base;
    const attached = withDeclarations((declarations) => {
      const handle = new core.AdapterHandle(layout.pairs, layout.copies, layout.dropout, declarations);
      try {
        if (tensors) checkTensors(declarations.weights(), tensors);
        const store = new Store("adapter", { backend, seed, owner: life }, declarations);
        return { store, handle: store.life.own(handle), pairs: layout.pairs };
      } catch (error) {
        handle.free();
        throw error;
      }
    });
    const { store } = attached;
    store.life.setUp(() => (tensors ? store.weights.stage(tensors)() : this.base.fillCopies?.(attached)));
    const targets = layout.pairs.map(({ module }) => module);
    const adapter = new Adapter(this.base, attached, extras, targets);
    this.#own.set(adapter, attached);
    this.current = adapter;
    return adapter;
  }

  add(options: AdapterOptions): Adapter {
    this.base.life.check();
    const config = freshConfig(this.base, check.only(options, "rank alpha dropout targets seed"));
    return this.#make(layoutOf(this.base, config), { config, unused: {} }, options.seed);
  }

  async load(source: Source, options: AdapterLoadOptions): Promise<Adapter> {
    const { life, unused: unusedLayer } = this.base;
    life.check();
    const { seed, signal } = check.only(options, "seed hubUrl revision token cache signal onProgress");
    return withRepository(source, options, async (repository) => {
      const [config, checked] = await repository.json(CONFIG_FILE, (given: Config) => [given, checkConfig(given)]);
      const { tensors } = await repository.bytes(WEIGHTS_FILE, readSafetensors);
      signal?.throwIfAborted();
      life.check();
      const unused: Named<Tensor> = {};
      for (const name of Object.keys(tensors).filter((name) => name.startsWith(`${PREFIX}${unusedLayer}.`))) {
        unused[name] = tensors[name];
        delete tensors[name];
      }
      return this.#make(layoutOf(withNamesOf(tensors, this.base), checked), { config, unused }, seed, tensors);
    });
  }
}
