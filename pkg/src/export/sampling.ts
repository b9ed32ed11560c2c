// Drafts a model at many sizes of its open axes, and refuses one whose graph changes with them in a way that no single
// graph expresses.
import { RlxError } from "../errors.js";
import { isMisfit } from "../model/design.js";
import { TRIAL_SIZES } from "../model/make.js";
import { range } from "./axes.js";
import { type Recording, type Sizes, draftOf } from "./draft.js";
import { type Sample, difference, recipesOf, sameData } from "./generalise.js";

/** Odd and even, round and just past round, so that a rule which holds at all of them is no coincidence. */
const BATCH_SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 33, 100, 257, 1025, 4099];
const AXIS_SIZES = [
  1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 30, 31, 48, 64, 100, 129, 224, 257, 384, 512, 1025, 2048, 4099, 16385,
];
/** No larger size is tried once a draft's constants have grown by this many elements, since the samples keep them. */
const MOST_GROWTH = 1 << 20;
/** A formula has up to two factors to find, so it takes more sizes than that to put it to the test. */
const FEWEST_SIZES = 4;
/** How many samples change all the axes at once. */
const MIXTURES = 5;
/** One more has every named axis at about this size, for a rule that changes only when several are large. */
const LARGE_MIXTURE = 257;

const elementsOf = ({ builder }: Sample) =>
  [...builder.constants.values()].reduce((sum, { data }) => sum + data.length, 0);

export class Sampler {
  readonly #first: Sample;

  /**
   * `axes` are the names of the open axes after the batch axis. `record` fails at sizes that the model does not take.
   * With `onlyBatch`, no other batch size is tried.
   */
  constructor(
    private readonly axes: string[],
    private readonly record: (sizes: Sizes) => Recording,
    private readonly onlyBatch?: number,
  ) {
    this.#first = this.#findFirst();
  }

  #findFirst(): Sample {
    const failures: unknown[] = [];
    for (const size of this.axes.length > 0 ? TRIAL_SIZES : [0]) {
      const sizes = [this.onlyBatch ?? 2, ...this.axes.map(() => size)];
      const recording = this.#attempt(sizes, failures);
      if (recording) return { ...draftOf(recording), sizes };
    }
    const [cause] = failures;
    if (this.axes.length === 0 || !isMisfit(cause)) throw cause;
    throw this.#pinned(1, `the model takes none of the sizes that were tried (${cause.message})`);
  }

  #attempt(sizes: Sizes, failures: unknown[]): Recording | undefined {
    try {
      return this.record(sizes);
    } catch (error) {
      if (error instanceof RlxError && error.code === "disposed") throw error;
      failures.push(error);
      return undefined;
    }
  }

  /** The error for an axis that cannot stay open. */
  #pinned(axis: number, reason: string): RlxError {
    if (axis === 0) return new RlxError("unsupported", `exportOnnx: the batch axis cannot be left open, as ${reason}`);
    const name = JSON.stringify(this.axes[axis - 1]);
    return new RlxError(
      "argument",
      `exportOnnx: sizes must give the axis ${name}: it cannot be left open, as ${reason}`,
    );
  }

  #changed(axis: number, operation: string): RlxError {
    return this.#pinned(axis, `${operation} changes with its size in a way that one ONNX graph cannot express`);
  }

  /** None if the model does not take these sizes. `axis` gets the blame for a graph that differs. */
  #sample(sizes: Sizes, axis: number, failures: unknown[] = []): Sample[] {
    const recording = this.#attempt(sizes, failures);
    if (!recording) return [];
    const draft = draftOf(recording);
    const operation = difference(this.#first, draft);
    if (operation !== undefined) throw this.#changed(axis, operation);
    // Only the first sample's nodes are needed from here on.
    draft.builder.nodes = [];
    // One copy of a table serves all the samples.
    for (const [name, constant] of draft.builder.constants) {
      const { data } = this.#first.builder.constants.get(name)!;
      if (sameData(constant.data, data)) constant.data = data;
    }
    return [{ ...draft, sizes }];
  }

  /** The samples that differ from the first in this axis alone. */
  #along(axis: number): Sample[] {
    if (axis === 0 && this.onlyBatch) return [this.#first];
    const usual = this.#first.sizes[axis];
    const tried = new Set(axis === 0 ? BATCH_SIZES : [...AXIS_SIZES, usual + 1, 2 * usual, 3 * usual, 4 * usual]);
    tried.delete(usual);
    const failures: unknown[] = [];
    const samples: Sample[] = [];
    for (const size of [...tried].sort((a, b) => a - b)) {
      samples.push(...this.#sample(this.#first.sizes.with(axis, size), axis, failures));
      if ((failures.at(-1) as RlxError | undefined)?.code === "limit") break;
      const growth = elementsOf(samples.at(-1) ?? this.#first) - elementsOf(this.#first);
      if (growth > MOST_GROWTH && samples.length >= FEWEST_SIZES) break;
    }
    if (samples.length + 1 < FEWEST_SIZES) {
      throw this.#pinned(axis, `the model fails at most other sizes (${(failures[0] as Error | undefined)?.message})`);
    }
    const recipes = recipesOf([this.#first, ...samples]);
    if (typeof recipes === "string") throw this.#changed(axis, recipes);
    return samples;
  }

  /** Every sample, the first with its nodes, and what stands in for the constants that differ. */
  run() {
    const alone = range(1 + this.axes.length).map((axis) => this.#along(axis));
    const last = this.axes.length;
    // The first mixture has the least size of each axis.
    const mixture = (number: number) => alone.map((own, axis) => own[(number * (axis + 1)) % own.length].sizes[axis]);
    const large = alone.map((own, axis) => {
      const sizes = own.map((sample) => sample.sizes[axis]);
      return axis === 0 ? sizes[0] : (sizes.findLast((size) => size <= LARGE_MIXTURE) ?? sizes[0]);
    });
    const mixtures = last > 0 ? [...range(MIXTURES).map(mixture), large] : [];
    const mixed = mixtures.flatMap((sizes) => this.#sample(sizes, last));
    const samples = [this.#first, ...alone.flat(), ...mixed];
    const recipes = recipesOf(samples);
    if (typeof recipes === "string") throw this.#changed(last, recipes);
    return { samples, recipes };
  }
}
