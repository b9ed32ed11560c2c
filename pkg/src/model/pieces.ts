// A large batch runs in pieces, so that memory stays bounded and the CPU works within its caches.
import { RlxError } from "../errors.js";
import { type Checked, isStored } from "../graph/feed.js";
import { itemsOf, mapSome } from "../some.js";
import { type Given, rowsOf, sameShape } from "../tensor.js";
import type { Backend, Named, Some, Tensor } from "../types.js";
import { type Design, type Survey, survey } from "./design.js";

/** Elements in the largest tensor of one piece. */
const PIECE_ELEMENTS: Record<Backend, number> = { cpu: 1 << 21, webgpu: 1 << 24, webgl: 1 << 22 };
const MOST_PIECE_ROWS = 1024;
const MOST_SURVEYS = 256;

export const countOf = (batch: Named<Checked>): number => Object.values(batch)[0].shape[0];

/** Some rows of each tensor. A Variable is never cut, so all of it is meant. */
export function cut<T extends Some<Checked>>(some: T, start: number, count: number): T {
  return mapSome<Checked, Checked>(some, (input) =>
    isStored(input) ? input : rowsOf(input as Given, start, count),
  ) as T;
}

/** The outputs of all the pieces, joined along their first axes. */
export function join(pieces: Some<Tensor>[]): Some<Tensor> {
  return mapSome(pieces[0], ({ data, shape }: Tensor, name): Tensor => {
    const parts = pieces.map((piece) => (name === undefined ? (piece as Tensor) : (piece as Named<Tensor>)[name]));
    const length = parts.reduce((sum, part) => sum + part.data.length, 0);
    const whole = new (data instanceof Int32Array ? Int32Array : Float32Array)(length);
    parts.forEach((part, at) => whole.set(part.data, at * data.length));
    return { data: whole, shape: [parts.reduce((sum, part) => sum + part.shape[0], 0), ...shape.slice(1)] };
  });
}

type Failure = "too large" | "refused";

/** Decides how one model's batches are cut, from surveys at the shapes that they have. */
export class Pieces {
  readonly #surveys = new Map<string, Survey | Failure>();

  constructor(
    private readonly design: Design,
    private readonly backend: Backend,
  ) {}

  /** Of a batch of `rows` examples that are shaped as these. */
  #survey(batch: Named<Checked>, rows: number): Survey | Failure {
    const examples = Object.values(batch).map(({ shape }) => shape.slice(1));
    const key = JSON.stringify([rows, examples]);
    if (!this.#surveys.has(key)) {
      if (this.#surveys.size >= MOST_SURVEYS) this.#surveys.clear();
      try {
        this.#surveys.set(key, survey(this.design, { examples, batch: rows }));
      } catch (error) {
        // The real run reports it, with the real shapes.
        this.#surveys.set(key, error instanceof RlxError && error.code === "limit" ? "too large" : "refused");
      }
    }
    return this.#surveys.get(key)!;
  }

  /** The elements of the largest tensor, for each example. */
  largest(batch: Named<Checked>): number {
    const found = this.#survey(batch, 2);
    if (typeof found !== "object") return found === "too large" ? Infinity : 1;
    if (found.hoisted / 2 <= found.largest) return found.largest;
    // Work on weights alone counts as far as it grows with the batch, as when a weight is repeated for each example.
    const grown = this.#survey(batch, 4);
    if (typeof grown !== "object") return found.hoisted / 2;
    return Math.max(grown.largest, (grown.hoisted - found.hoisted) / 2);
  }

  /** How many examples to run at once. `others` are cut with them. */
  rows(batch: Named<Checked>, others: Some<Checked> = {}): number {
    const count = countOf(batch);
    if (count <= 1 || [batch, others].flatMap(itemsOf).some(isStored)) return Math.max(count, 1);
    const fitting = 2 ** Math.floor(Math.log2(PIECE_ELEMENTS[this.backend] / this.largest(batch)));
    return Math.max(1, Math.min(fitting, MOST_PIECE_ROWS));
  }

  /**
   * Whether pieces of `rows` give the outputs of the whole: no example affects another, the batch's size is not used as
   * a number, and each first axis grows.
   */
  canJoin(batch: Named<Checked>, rows: number): boolean {
    const single = this.#survey(batch, rows);
    const double = this.#survey(batch, 2 * rows);
    if (typeof single !== "object" || !single.keepsExamplesApart) return false;
    const other = typeof double === "object" ? double : this.#survey(batch, rows === 1 ? 2 : 1);
    if (typeof other === "object" && other.literals !== single.literals) return false;
    if (typeof double !== "object") return single.outputs.every((shape) => shape[0] % rows === 0);
    const grows = ([first, ...rest]: number[], at: number) => sameShape([2 * first, ...rest], double.outputs[at]);
    return double.keepsExamplesApart && single.outputs.every(grows);
  }
}
