// The one store of named weights. A model, a loaded network and a session each have one; a session's is empty.
import * as check from "../check.js";
import { numberOf } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import type { DeclarationsHandle, SessionHandle, Storage, StoreHandle } from "../generated/relaxed.js";
import type { Backend } from "../types.js";
import { dropStalePlans, withRoom } from "./plan.js";
import { Weights } from "./weights.js";

/** Lends `use` a list to which traces add the weights that they ask for. */
export function withDeclarations<T>(use: (declarations: DeclarationsHandle) => T): T {
  const declarations = new core.DeclarationsHandle();
  try {
    return use(declarations);
  } finally {
    declarations.free();
  }
}

export type StorageOf = (name: string) => Storage;
const fresh: StorageOf = () => ({
  precision: "f32",
  isChosen: false,
  isLoaded: false,
  isOptional: false,
  isShifted: false,
});

export class Store {
  readonly life: Lifetime;
  readonly backend: Backend;
  readonly seed: number;
  readonly session: SessionHandle;
  readonly handle: StoreHandle;
  readonly weights: Weights;
  /** Whether the plans of another store may use its weights. */
  isCalled = false;

  /** `name` is what errors call it. It goes when its `owner` does. */
  constructor(
    name: "model" | "session" | "adapter",
    { backend, seed, owner }: { backend: Backend; seed?: number; owner?: Lifetime },
    declarations: DeclarationsHandle,
    storageOf = fresh,
  ) {
    this.life = new Lifetime(name, owner);
    this.backend = backend;
    this.seed = check.seed(seed);
    const storage = declarations.weights().map(([name]) => storageOf(name));
    this.session = this.life.own(new core.SessionHandle(numberOf(backend), this.seed));
    const allocate = () => new core.StoreHandle(this.session, declarations, storage);
    this.handle = this.life.setUp(() => this.life.own(withRoom(allocate)));
    this.weights = new Weights(this.life, this.handle);
  }

  /** Fails unless `other`, which errors call `name`, is on this backend. */
  checkBackend(other: Store, name: string): void {
    if (other.backend === this.backend) return;
    const places = `is on ${other.backend}, but the ${this.life.name} that uses it is on ${this.backend}`;
    throw new RlxError("argument", `${name} ${places}`);
  }

  /** Takes one tensor of a pretrained model's file. */
  loadTensor(name: string, dtype: string, shape: number[], bytes: Uint8Array): void {
    this.life.check();
    this.handle.load(name, dtype, Uint32Array.from(shape), bytes);
  }

  /** Fails if a weight still waits for its tensor. */
  finishLoading(): void {
    this.life.check();
    this.handle.finish_loading();
  }

  dispose(): void {
    if (this.life.disposed) return;
    this.handle.retire();
    this.life.dispose();
    if (this.isCalled) dropStalePlans();
  }
}
