// An ONNX graph while it is being written. Its names are counted out, so two traces that do the same get equal nodes.
import type { DType } from "../types.js";
import type { WeightSource } from "./weights.js";

/** ONNX's element types. Rlx's i32 is written as int64, which is what ONNX's indices and most other models use. */
export type Element = "float" | "int64" | "int32" | "bool";
export const elementOf = (dtype: DType): Element => (dtype === "i32" ? "int64" : "float");

/** A tensor of the graph. */
export interface Wire {
  name: string;
  type: Element;
}

/** A bare number is an integer. */
export type Attribute =
  | number
  | readonly number[]
  | string
  | { float: number }
  | { floats: number[] }
  | { strings: string[] }
  | { graph: Body };

/** The graph of a Loop. A port with no shape may have any. */
export interface Body {
  nodes: Node[];
  inputs: (Wire & { shape?: (number | string)[] })[];
  outputs: Body["inputs"];
}

export interface Node {
  op: string;
  /** The empty name stands for an optional input that is left out. */
  inputs: string[];
  outputs: string[];
  attributes: Record<string, Attribute>;
  /** The operation of Rlx that it serves. */
  operation: string;
}

export interface Constant {
  type: Element;
  shape: number[];
  data: ArrayLike<number>;
  operation: string;
  /** For the second input of a Reshape: the shape of the first. */
  reshaped?: number[];
}

export class Builder {
  nodes: Node[] = [];
  readonly constants = new Map<string, Constant>();
  readonly weights = new Map<string, WeightSource>();
  /** The operation that is being translated. */
  operation = "";
  readonly #taken: Set<string>;
  /** The bool from which each cast one was made. */
  readonly #bools = new Map<string, Wire>();
  #count = 0;

  /** `reserved` are the names of the graph's inputs and outputs. */
  constructor(reserved: string[]) {
    this.#taken = new Set(reserved);
  }

  /** This name, or one like it if it is taken. */
  claim(wanted: string): string {
    let name = wanted;
    while (this.#taken.has(name)) name += "_";
    this.#taken.add(name);
    return name;
  }

  /** Adds a node with one output of each of these types. */
  several(op: string, inputs: (Wire | undefined)[], attributes: Node["attributes"], types: Element[]): Wire[] {
    const outputs = types.map((type) => ({ name: this.claim(`${op}_${this.#count++}`), type }));
    const names = inputs.slice(0, inputs.findLastIndex(Boolean) + 1).map((input) => input?.name ?? "");
    const { operation } = this;
    this.nodes.push({ op, inputs: names, outputs: outputs.map(({ name }) => name), attributes, operation });
    return outputs;
  }

  /** Adds a node with one output, which by default has its first input's type. */
  add(op: string, inputs: (Wire | undefined)[], attributes: Node["attributes"] = {}, type = inputs[0]!.type): Wire {
    return this.several(op, inputs, attributes, [type])[0];
  }

  constant(data: ArrayLike<number>, shape: number[], type: Element, reshaped?: number[]): Wire {
    const name = this.claim(`constant_${this.#count++}`);
    this.constants.set(name, { type, shape, data, operation: this.operation, reshaped });
    return { name, type };
  }

  scalar(value: number, type: Element): Wire {
    return this.constant([type === "float" ? Math.fround(value) : Math.trunc(value)], [], type);
  }

  integers(values: readonly number[]): Wire {
    return this.constant([...values], [values.length], "int64");
  }

  /** Asking twice for one source gives one initialiser. */
  weight(source: WeightSource): Wire {
    const known = [...this.weights].find(([, { title }]) => title === source.title);
    const name = known?.[0] ?? this.claim(source.title);
    this.weights.set(name, source);
    return { name, type: "float" };
  }

  cast(wire: Wire, type: Element): Wire {
    if (wire.type === type) return wire;
    const bool = this.#bools.get(wire.name);
    if (bool) return this.cast(bool, type);
    const constant = this.constants.get(wire.name);
    if (constant && type === "float") return this.constant(Float32Array.from(constant.data), constant.shape, type);
    const cast = this.add("Cast", [wire], { to: TYPE_NUMBERS[type] }, type);
    if (wire.type === "bool") this.#bools.set(cast.name, wire);
    return cast;
  }

  float(wire: Wire): Wire {
    return this.cast(wire, "float");
  }

  reshape(wire: Wire & { shape?: number[] }, shape: number[]): Wire {
    if (shape.includes(0)) return this.add("Reshape", [wire, this.integers(shape)], { allowzero: 1 });
    return this.add("Reshape", [wire, this.constant(shape, [shape.length], "int64", wire.shape ?? [])]);
  }

  slice(wire: Wire, axes: number[], starts: number[], ends: number[], steps?: number[]): Wire {
    return this.add("Slice", [wire, ...[starts, ends, axes, steps].map((list) => list && this.integers(list))]);
  }

  /** Drops all that these tensors do not depend on. */
  keepOnly(results: string[]): void {
    const wanted = new Set(results);
    const isLive = ({ inputs, outputs }: Node) => {
      if (!outputs.some((name) => wanted.has(name))) return false;
      for (const name of inputs) wanted.add(name);
      return true;
    };
    this.nodes = this.nodes.toReversed().filter(isLive).reverse();
    for (const stored of [this.constants, this.weights]) {
      for (const name of stored.keys()) if (!wanted.has(name)) stored.delete(name);
    }
  }
}

/** TensorProto.DataType. */
export const TYPE_NUMBERS: Record<Element, number> = { float: 1, int32: 6, int64: 7, bool: 9 };
