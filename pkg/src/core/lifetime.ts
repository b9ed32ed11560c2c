// Frees the core's handles: on request, with their owner, or when nothing can reach them any more.
import { RlxError } from "../errors.js";

interface Handle {
  free(): void;
}

/** Holds nothing that leads back to its Lifetime or to a user's closure, which would keep those from being collected. */
class Holdings implements Handle {
  readonly handles = new Set<Handle>();
  freed = false;

  constructor(readonly owner?: Holdings) {
    owner?.handles.add(this);
  }

  free(): void {
    this.freed = true;
    this.owner?.handles.delete(this);
    for (const handle of this.handles) handle.free();
    this.handles.clear();
  }
}

const forgotten = new FinalizationRegistry<Holdings>((holdings) => holdings.free());

/** Code calls `check` before it uses a handle, which also keeps the Lifetime reachable until then. */
export class Lifetime {
  readonly #holdings: Holdings;

  /** `owner` lives at least as long as this does, and disposes of it. */
  constructor(
    readonly name: string,
    readonly owner?: Lifetime,
  ) {
    owner?.check();
    this.#holdings = new Holdings(owner && owner.#holdings);
    forgotten.register(this, this.#holdings);
  }

  get disposed(): boolean {
    return this.#holdings.freed;
  }

  own<T extends Handle>(handle: T): T {
    if (this.disposed) handle.free();
    this.check();
    this.#holdings.handles.add(handle);
    return handle;
  }

  /** Runs the rest of a constructor, and frees what it had made if it fails. */
  setUp<T>(make: () => T): T {
    try {
      return make();
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  check(): void {
    if (this.disposed) throw new RlxError("disposed", `the ${this.name} has been disposed`);
  }

  dispose(): void {
    this.#holdings.free();
  }
}
