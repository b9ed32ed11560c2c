// Reads and writes the tensors of a store by name: a model's weights, or an optimizer's state.
import * as check from "../check.js";
import type { Lifetime } from "../core/lifetime.js";
import { RlxError } from "../errors.js";
import type { StoreHandle } from "../generated/relaxed.js";
import { bytesOf, fromWords, sameShape, toTensor } from "../tensor.js";
import type { Tensor, TensorLike } from "../types.js";

export interface Weight {
  name: string;
  shape: number[];
  /** Only a "weight" has a gradient. A counter is i32. */
  kind: "weight" | "statistic" | "counter";
}

export class Weights {
  readonly list: Weight[];
  readonly #life: Lifetime;
  readonly #store: StoreHandle;
  readonly #positions: Map<string, number>;

  constructor(life: Lifetime, store: StoreHandle) {
    this.#life = life;
    this.#store = store;
    this.list = store.weights().map(([name, shape, kind]) => ({ name, shape, kind }));
    this.#positions = new Map(this.list.map(({ name }, at) => [name, at]));
  }

  find(name: string): Weight | undefined {
    return this.list[this.#positions.get(name) ?? -1];
  }

  /** As they are at the call. */
  async read(wanted = this.list): Promise<Record<string, Tensor>> {
    this.#life.check();
    const words = await Promise.all(wanted.map(({ name }) => this.#store.read(this.#positions.get(name)!)));
    const named = wanted.map(({ name, shape, kind }, at) => [name, fromWords(words[at], shape, kind === "counter")]);
    return Object.fromEntries(named);
  }

  /** Checks them all, and gives the function that sets them. */
  stage(tensors: Record<string, TensorLike>): () => void {
    this.#life.check();
    const staged = Object.entries(check.record(tensors, "the weights")).map(([name, given]) => {
      const [weight, at] = [this.find(name), this.#positions.get(name)!];
      if (!weight) throw new RlxError("argument", `the model has no weight "${name}"; summary() lists those it has`);
      const tensor = toTensor(given, `the weight "${name}"`, weight.kind === "counter");
      if (!sameShape(tensor.shape, weight.shape)) {
        const shapes = `${check.show(tensor.shape)}, but the model needs ${check.show(weight.shape)}`;
        throw new RlxError("shape", `the weight "${name}" has shape ${shapes}`);
      }
      this.#store.check(at, bytesOf(tensor));
      return [at, bytesOf(tensor)] as const;
    });
    return () => staged.forEach(([at, bytes]) => this.#store.write(at, bytes));
  }

  /** Like `stage`, for a file, which must have every one of them but the counters. */
  stageFile(tensors: Record<string, Tensor>): () => void {
    const has = ({ name }: Weight) => Object.hasOwn(tensors, name);
    const missing = this.list.filter((weight) => !has(weight) && weight.kind !== "counter");
    if (missing.length > 0) {
      const others = missing.length > 1 ? `, and ${missing.length - 1} others` : "";
      throw new RlxError("format", `the file is missing the tensor "${missing[0].name}"${others}`);
    }
    return this.stage(Object.fromEntries(this.list.filter(has).map(({ name }) => [name, tensors[name]])));
  }
}
