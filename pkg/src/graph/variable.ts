import * as check from "../check.js";
import { Lifetime } from "../core/lifetime.js";
import { RlxError } from "../errors.js";
import type { VariableHandle } from "../generated/relaxed.js";
import { watchArguments } from "../ignored.js";
import { sameShape, toTensor, wordsOf } from "../tensor.js";
import type { DType, Tensor, TensorLike } from "../types.js";
import { type Stored, readStored } from "./feed.js";
import { dropStalePlans } from "./plan.js";
import type { Store } from "./store.js";
import { origins } from "./trace.js";
import { Value } from "./value.js";

/** A tensor on the device. It is a Value in its session's functions, and an input to anything on its backend. */
export class Variable extends Value {
  readonly #stored: Stored;

  /** @internal */
  constructor(
    store: Store,
    handle: VariableHandle,
    { shape, dtype }: { shape: number[]; dtype: DType },
    made?: Promise<unknown>,
  ) {
    super([...shape], dtype);
    const life = new Lifetime("variable", store.life);
    this.#stored = { shape, dtype, handle: life.own(handle), life, store, isTraced: false, made };
    origins.set(this, this.#stored);
    // A failure is reported by each use.
    made?.then(
      () => (this.#stored.made = undefined),
      () => {},
    );
  }

  read(): Promise<Tensor> {
    return readStored(this.#stored);
  }

  write(value: TensorLike): void {
    const { life, handle, shape, dtype } = this.#stored;
    life.check();
    const tensor = toTensor(value, "the new value", dtype === "i32");
    if (!sameShape(tensor.shape, shape)) {
      throw new RlxError("shape", `a variable of shape ${check.show(shape)} cannot take ${check.show(tensor.shape)}`);
    }
    handle.write(wordsOf(tensor));
    this.#stored.made = undefined;
  }

  dispose(): void {
    const { life, handle, isTraced } = this.#stored;
    if (life.disposed) return;
    handle.retire();
    life.dispose();
    if (isTraced) dropStalePlans();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

watchArguments<Variable, Value>(Variable.prototype, {});
