// The inputs that a model takes, and the check of a batch against them.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { isNamed } from "../some.js";
import { checkShape, sizeOf } from "../tensor.js";
import type { DType, InputSpec, Named, Tensor } from "../types.js";

export interface Port {
  name: string;
  /** One example's. Without it, the forward function checks the input itself. */
  shape?: readonly (number | string)[];
  dtype: DType;
  /** For an input that may be left out: its i32 value at a flat position, given the shape of the first input. */
  usual?(position: number, shape: number[]): number;
}

export interface InputOptions {
  input?: InputSpec["shape"];
  dtype?: DType;
  inputs?: Named<InputSpec>;
  sizes?: Named<number>;
}

function portOf(name: string, { shape: given, dtype = "f32" }: InputSpec, title: string): Port {
  const shape = check.list(given, title);
  const sizes = shape.map((size) => (typeof size === "string" && size !== "" ? 1 : size));
  checkShape(sizes as number[], title);
  check.oneOf(dtype, `the dtype of "${name}"`, ["f32", "i32"]);
  return { name, shape, dtype };
}

export const quoted = (names: string[]): string => names.map((name) => `"${name}"`).join(", ") || "none";

/** Refuses a name that the model does not have, and the lack of one that it needs. The error lists `shown`. */
export function checkInputNames(given: string[], inputs: { all: string[]; needed: string[]; shown?: string[] }): void {
  const { all, needed, shown = all } = inputs;
  const extra = given.find((name) => !all.includes(name));
  const missing = needed.find((name) => !given.includes(name));
  const faults: string[] = [];
  if (extra !== undefined) faults.push(`there is no input "${extra}"`);
  if (missing !== undefined) faults.push(`the input "${missing}" is missing`);
  if (faults.length === 0) return;
  throw new RlxError("argument", `${faults.join(", and ")}: the model's inputs are ${quoted(shown)}`);
}

export class Signature {
  /** `isBare` for a model whose one input has no name. */
  constructor(
    readonly ports: Port[],
    readonly isBare = false,
  ) {}

  static bare(shape: Port["shape"], dtype: DType = "f32"): Signature {
    return new Signature([{ name: "x", shape, dtype }], true);
  }

  /** From the options of `rlx.model`. */
  static of({ input, dtype, inputs }: InputOptions): Signature {
    if (inputs === undefined) {
      const port = portOf("x", { shape: input!, dtype: dtype ?? "f32" }, "input, the shape of one example,");
      return new Signature([port], true);
    }
    if (input !== undefined || dtype !== undefined) {
      throw new RlxError(
        "argument",
        "inputs cannot go with input or dtype: each of the inputs has a shape and a dtype",
      );
    }
    const ports = Object.entries(check.record(inputs, "inputs")).map(([name, spec]) =>
      portOf(name, check.only(check.record(spec, `"${name}" of inputs`), "shape dtype"), `the shape of "${name}"`),
    );
    if (ports.length === 0) throw new RlxError("argument", "inputs must name at least one input");
    return new Signature(ports);
  }

  /** What errors call an input. */
  title(name: string): string {
    return this.isBare ? "x" : `the input "${name}"`;
  }

  /** The names of the axes whose size may vary. */
  get axes(): string[] {
    return [...new Set(this.ports.flatMap(({ shape = [] }) => shape.filter((axis) => typeof axis === "string")))];
  }

  /** The shape of one example of each input. */
  examples(sizeOfAxis: (axis: string) => number): number[][] {
    return this.ports.map(({ shape = [] }) =>
      shape.map((axis) => (typeof axis === "string" ? sizeOfAxis(axis) : axis)),
    );
  }

  #byName(given: unknown): Named<unknown> {
    const needed = this.ports.filter(({ usual }) => !usual);
    if (this.isBare && isNamed(given) && !("shape" in Object(given))) {
      throw new RlxError("argument", "x must be a tensor, { data, shape }: this model's one input has no name");
    }
    if (this.isBare || (needed.length === 1 && !isNamed(given))) return { [needed[0].name]: given };
    const all = this.ports.map(({ name }) => name);
    if (!isNamed<unknown>(given)) {
      throw new RlxError("argument", `the inputs must be given by name: the model's inputs are ${quoted(all)}`);
    }
    const names = Object.keys(given).filter((name) => given[name] !== undefined);
    checkInputNames(names, { all, needed: needed.map(({ name }) => name) });
    return given;
  }

  /**
   * One batch, with every input present and in order. `accept` checks one that was given, and `supply` takes one that
   * stands in for an input that was left out.
   */
  check<T extends { shape: number[] }>(
    given: unknown,
    accept: (input: unknown, title: string) => T,
    supply: (usual: Tensor) => T,
  ): Named<T> {
    const named = this.#byName(given);
    const axes = new Axes();
    const inputs: [string, T][] = [];
    for (const { name, shape, usual } of this.ports) {
      const isLeftOut = usual && named[name] === undefined;
      const input = isLeftOut ? supply(filled(inputs[0][1].shape, usual)) : accept(named[name], this.title(name));
      axes.check(this.title(name), input.shape, shape);
      inputs.push([name, input]);
    }
    return Object.fromEntries(inputs);
  }
}

function filled(shape: number[], valueAt: NonNullable<Port["usual"]>): Tensor {
  return { data: new Int32Array(sizeOf(shape)).map((_, position) => valueAt(position, shape)), shape };
}

/** The sizes that the batch axis and the named axes have in one batch. The batch axis has the empty name. */
class Axes {
  readonly #seen = new Map<string, { size: number; title: string }>();

  check(title: string, shape: number[], example: Port["shape"]): void {
    const refuse = (reason: string) => new RlxError("shape", `${title} has shape ${check.show(shape)}, but ${reason}`);
    const axes = ["", ...(example ?? shape.slice(1))];
    if (shape.length !== axes.length || axes.some((axis, at) => typeof axis === "number" && axis !== shape[at])) {
      throw refuse(`the model takes [${["batch", ...(example ?? ["..."])].join(", ")}]`);
    }
    axes.forEach((axis, at) => {
      if (typeof axis === "number") return;
      const first = this.#seen.get(axis) ?? { size: shape[at], title };
      this.#seen.set(axis, first);
      if (first.size === shape[at]) return;
      throw refuse(`${axis ? `the axis "${axis}"` : "the batch axis"} has size ${first.size} in ${first.title}`);
    });
  }
}
