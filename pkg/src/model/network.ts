// What stands behind a Model: a design, and the store of its weights.
import type { Lifetime } from "../core/lifetime.js";
import { type Checked, type Feed, checkInput, toFeed } from "../graph/feed.js";
import type { Store } from "../graph/store.js";
import type { Named } from "../types.js";
import type { Design } from "./design.js";
import { Pieces } from "./pieces.js";

export class Network {
  readonly pieces: Pieces;

  /**
   * `work` is the arithmetic operations for one example, or Infinity if they are many and uncounted. With a `life` of its
   * own, it only borrows the store.
   */
  constructor(
    readonly store: Store,
    readonly design: Design,
    readonly work: number,
    readonly life: Lifetime = store.life,
  ) {
    this.pieces = new Pieces(design, store.backend);
  }

  /** A batch of this model's examples, of any size, with every input by name. */
  checkBatch(x: unknown): Named<Checked> {
    this.life.check();
    const accept = (input: unknown, title: string) => checkInput(input, title, this.store, true);
    return this.design.signature.check(x, accept, (usual) => usual);
  }

  feeds(batch: Named<Checked>): Named<Feed> {
    const { signature } = this.design;
    const feeds = signature.ports.map(({ name, dtype }) => [name, toFeed(batch[name], signature.title(name), dtype)]);
    return Object.fromEntries(feeds);
  }

  dispose(): void {
    if (this.life === this.store.life) this.store.dispose();
    else this.life.dispose();
  }
}
