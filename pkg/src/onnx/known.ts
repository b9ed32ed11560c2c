// Tensors whose values are known while a graph is traced: constants, shapes and what follows from them.
import { show } from "../check.js";
import { RlxError } from "../errors.js";
import { checkShape, sameShape, sizeOf } from "../tensor.js";
import type { DType, Tensor } from "../types.js";

const MOST_ELEMENTS = 1 << 24;
/** From here on, an int64 stands for "no bound" and not for itself. */
const UNBOUNDED = 2 ** 62;

export const stridesOf = (shape: number[]): number[] => shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
export const range = (length: number, from = 0): number[] => Array.from({ length }, (_, at) => from + at);

export function broadcastShapes(shapes: number[][]): number[] {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return range(rank, -rank).map((axis) => {
    const [size = 1, ...others] = shapes.map((shape) => shape.at(axis) ?? 1).filter((size) => size !== 1);
    if (others.every((other) => other === size)) return size;
    throw new RlxError("shape", `shapes ${shapes.map(show).join(" and ")} do not broadcast`);
  });
}

/** Has the methods of a Value that rearrange elements, so that an operator is written once for both. */
export class Known {
  constructor(
    readonly data: Float64Array,
    readonly shape: number[],
    readonly dtype: DType,
  ) {}

  static of(values: ArrayLike<number>, dtype: DType = "i32", shape = [values.length]): Known {
    return new Known(new Float64Array(values), shape, dtype);
  }

  static make(shape: number[], dtype: DType, element: (at: number) => number): Known {
    if (sizeOf(checkShape(shape, "the result")) > MOST_ELEMENTS) {
      throw new RlxError("limit", `a tensor that decides a shape is ${show(shape)}, past ${MOST_ELEMENTS} elements`);
    }
    const data = new Float64Array(sizeOf(shape));
    for (let at = 0; at < data.length; at++) data[at] = element(at);
    return new Known(data, shape, dtype);
  }

  static concat(parts: Known[], axis: number): Known {
    const [{ shape, dtype }] = parts;
    const others = (sizes: number[]) => sizes.filter((_, at) => at !== axis);
    const odd = parts.find(
      (part) => part.shape.length !== shape.length || !sameShape(others(part.shape), others(shape)),
    );
    if (odd) throw new RlxError("shape", `${show(shape)} and ${show(odd.shape)} differ outside axis ${axis}`);
    const whole = Known.make(
      shape.with(
        axis,
        parts.reduce((sum, part) => sum + part.shape[axis], 0),
      ),
      dtype,
      () => 0,
    );
    for (let [row, offset] = [0, 0]; offset < whole.data.length; row++) {
      for (const part of parts) {
        const width = sizeOf(part.shape.slice(axis));
        whole.data.set(part.data.subarray(row * width, (row + 1) * width), offset);
        offset += width;
      }
    }
    return whole;
  }

  #view(shape: number[], strides: number[], offset = 0): Known {
    const position = shape.map(() => 0);
    let address = offset;
    return Known.make(shape, this.dtype, () => {
      const element = this.data[address];
      // On to the next position, with a carry from each axis that has reached its end.
      for (let axis = shape.length - 1; axis >= 0; axis--) {
        address += strides[axis];
        if (++position[axis] < shape[axis]) break;
        address -= shape[axis] * strides[axis];
        position[axis] = 0;
      }
      return element;
    });
  }

  /** Every size is given. */
  reshape(shape: number[]): Known {
    if (sizeOf(checkShape(shape, "the new shape")) === this.data.length) return new Known(this.data, shape, this.dtype);
    throw new RlxError(
      "shape",
      `${show(this.shape)} has ${this.data.length} elements, which ${show(shape)} cannot hold`,
    );
  }

  permute(axes: number[]): Known {
    const strides = stridesOf(this.shape);
    return this.#view(
      axes.map((axis) => this.shape[axis]),
      axes.map((axis) => strides[axis]),
    );
  }

  expand(shape: number[]): Known {
    if (sameShape(shape, this.shape)) return this;
    const own = [...range(shape.length - this.shape.length).fill(1), ...this.shape];
    return this.#view(
      shape,
      stridesOf(own).map((stride, axis) => (own[axis] === 1 ? 0 : stride)),
    );
  }

  /** The bounds are within the axis. Without an end, a negative step goes all the way. */
  slice(axis: number, start: number, end = -1, step = 1): Known {
    const [strides, length] = [stridesOf(this.shape), Math.max(0, Math.ceil((end - start) / step))];
    return this.#view(this.shape.with(axis, length), strides.with(axis, strides[axis] * step), start * strides[axis]);
  }

  /** These as indices into an axis of `size`, where a negative one counts from the end. */
  within(size: number): Known {
    const odd = this.data.find((index) => index < -size || index >= size);
    if (odd !== undefined) throw new RlxError("argument", `an index must be from ${-size} to ${size - 1}, not ${odd}`);
    return new Known(
      this.data.map((index) => (index < 0 ? index + size : index)),
      this.shape,
      this.dtype,
    );
  }

  take(positions: Known, axis: number): Known {
    const [size, inner] = [this.shape[axis], sizeOf(this.shape.slice(axis + 1))];
    const { data: indices, shape: picked } = positions.within(size);
    return Known.make(this.shape.toSpliced(axis, 1, ...picked), this.dtype, (at) => {
      const row = Math.floor(at / inner);
      const index = indices[row % indices.length];
      return this.data[(Math.floor(row / indices.length) * size + index) * inner + (at % inner)];
    });
  }

  /** Gives one element for each position on the other axes, as a flat list. */
  reduce(axes: number[], combine: (a: number, b: number) => number, initial: number): Known {
    const kept = range(this.shape.length).filter((axis) => !axes.includes(axis));
    const [rows, width] = [kept, axes].map((some) => sizeOf(some.map((axis) => this.shape[axis])));
    const { data } = this.permute([...kept, ...axes]);
    const reduced = (row: number) =>
      data.subarray(row * width, (row + 1) * width).reduce((a, b) => combine(a, b), initial);
    return Known.make([rows], this.dtype, reduced);
  }

  /** As the device holds it. */
  narrow(): Tensor {
    const { data, shape } = this;
    if (this.dtype === "f32") return { data: new Float32Array(data), shape };
    const narrow = (value: number) => {
      if (Math.abs(value) >= UNBOUNDED) return value > 0 ? 2 ** 31 - 1 : -(2 ** 31);
      if ((value | 0) === value) return value;
      throw new RlxError("limit", `the integer ${value} is past the limits of i32, which the device computes in`);
    };
    return { data: new Int32Array(data.map(narrow)), shape };
  }
}
