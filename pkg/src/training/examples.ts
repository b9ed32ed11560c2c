// Inputs with their targets, checked: one batch, or a whole data set.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { type Checked, type Feed, checkInput, isStored, toFeed } from "../graph/feed.js";
import type { Invocation } from "../graph/function.js";
import type { Network } from "../model/network.js";
import { countOf, cut } from "../model/pieces.js";
import { isNamed, itemsOf, mapSome, sorted } from "../some.js";
import type { Named, Some } from "../types.js";
import type { Batch } from "./options.js";

const titleOf = (target?: string) => (target === undefined ? "y" : `the target "${target}"`);

export class Examples {
  readonly count: number;

  private constructor(
    private readonly network: Network,
    readonly x: Named<Checked>,
    readonly y: Some<Checked> | undefined,
  ) {
    this.count = countOf(x);
  }

  /** `name` is what errors call them. */
  static ofBatch(network: Network, batch: Batch, name: string): Examples {
    const x = network.checkBatch(check.record(batch, name).x);
    if (Object.keys(batch).length > (batch.y ? 2 : 1)) check.fields(batch, name, "x y");
    const count = countOf(x);
    const checkTarget = (given: unknown, target?: string) => {
      const checked = checkInput(given, titleOf(target), network.store, true);
      if (checked.shape[0] === count) return checked;
      const shapes = `x ${check.show(Object.values(x)[0].shape)} and ${titleOf(target)} ${check.show(checked.shape)}`;
      throw new RlxError("shape", `${shapes} must have the same number of examples on their first axis`);
    };
    const y = batch.y === undefined ? undefined : mapSome(isNamed(batch.y) ? sorted(batch.y) : batch.y, checkTarget);
    if (count === 0) throw new RlxError("argument", `${name} has no examples`);
    return new Examples(network, x, y);
  }

  /** A data set is cut and shuffled on the host. */
  static ofDataset(network: Network, data: Batch, name: string): Examples {
    network.life.check();
    if (
      typeof data === "object" &&
      data &&
      !("x" in (data as object)) &&
      (Symbol.iterator in data || Symbol.asyncIterator in data)
    ) {
      throw new RlxError("argument", `${name} must be { x, y }, or a function that gives each epoch's batches`);
    }
    const examples = Examples.ofBatch(network, data, name);
    if (examples.tensors.some(isStored)) {
      throw new RlxError("argument", `${name} cannot hold a Variable: give a function that yields it as a batch`);
    }
    return examples;
  }

  get tensors(): Checked[] {
    return [this.x, this.y ?? {}].flatMap(itemsOf);
  }

  /** With `change` applied to each of the `tensors`, in order. */
  map(change: (tensor: Checked) => Checked): Examples {
    const x = mapSome(this.x, change) as Named<Checked>;
    return new Examples(this.network, x, this.y && mapSome(this.y, change));
  }

  slice(start: number, count: number): Examples {
    return this.map((tensor) => cut(tensor, start, count));
  }

  /** The arguments of a traced step: the inputs, and then the targets if there are any. */
  feeds(): Some<Feed>[] {
    const inputs = this.network.feeds(this.x);
    return this.y ? [inputs, mapSome(this.y, (target: Checked, name) => toFeed(target, titleOf(name)))] : [inputs];
  }

  /**
   * Refuses now what `bind` would refuse in any batch of `size`: a shape, an index or a label. Otherwise a late batch
   * would fail once the earlier ones had changed the weights.
   */
  rehearse(size: number, bind: (batch: Examples) => Invocation, name: string): void {
    const { isChecked } = bind(this.slice(0, size));
    const mayBeFractions = this.network.design.signature.ports.some(({ dtype }) => dtype === "i32");
    // Where no value can be at fault, only the last batch can, by its size.
    const lastStart = (Math.ceil(this.count / size) - 1) * size;
    for (let start = isChecked || mayBeFractions ? 0 : lastStart; start < this.count; start += size) {
      try {
        bind(this.slice(start, size)).check();
      } catch (cause) {
        if (!(cause instanceof RlxError)) throw cause;
        const place = `${name}, among examples ${start} to ${Math.min(start + size, this.count) - 1}`;
        throw new RlxError(cause.code, `${place}: ${cause.message}`, { cause });
      }
    }
  }
}
