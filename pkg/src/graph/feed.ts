// The inputs of a run: tensors on the host, or Variables that are on the device already.
import type { Lifetime } from "../core/lifetime.js";
import type { VariableHandle } from "../generated/relaxed.js";
import { type Given, cast, checkTensor, fromWords } from "../tensor.js";
import type { DType, Tensor, TensorLike } from "../types.js";
import type { Store } from "./store.js";
import { origins } from "./trace.js";
import type { Value } from "./value.js";

/** What stands behind a Variable. */
export interface Stored {
  shape: number[];
  dtype: DType;
  handle: VariableHandle;
  life: Lifetime;
  store: Store;
  /** Whether a plan may use it in place. */
  isTraced: boolean;
  /** For a kept result, until its program is known to have compiled. It rejects if that ran nothing. */
  made?: Promise<unknown>;
}

/** An input that has been checked. */
export type Checked = Given | Stored;
/** An input that has its final type too. */
export type Feed = Tensor | Stored;

export const isStored = (input: Checked): input is Stored => "handle" in input;

export async function readStored({ life, handle, shape, dtype, made }: Stored): Promise<Tensor> {
  life.check();
  const [words] = await Promise.all([handle.read(), made]);
  return fromWords(words, shape, dtype === "i32");
}

export function dtypeOf(feed: Feed): DType {
  if (isStored(feed)) return feed.dtype;
  return feed.data instanceof Int32Array ? "i32" : "f32";
}

/** `user` is the store that will read it. A `batched` tensor is only ever used in pieces. */
export function checkInput(given: unknown, name: string, user: Store, batched = false): Checked {
  const origin = origins.get(given as Value);
  if (!origin || !("life" in origin)) return checkTensor(given as TensorLike, name, batched);
  origin.life.check();
  user.checkBackend(origin.store, name);
  return origin;
}

/** A Variable keeps its type, which the trace converts. */
export function toFeed(input: Checked, name: string, dtype?: DType): Feed {
  return isStored(input) ? input : cast(input, name, dtype && dtype === "i32");
}
