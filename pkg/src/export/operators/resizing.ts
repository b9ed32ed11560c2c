// Operators that change a picture's size, or read it between its pixels.
import { range } from "../axes.js";
import type { Builder, Wire } from "../builder.js";
import { refusal } from "../refusal.js";
import type { Translations } from "./table.js";
import { batched } from "./windows.js";

const MODES = { nearest: "nearest", bilinear: "linear", bicubic: "cubic" };
/** A place of a grid that is outside any picture. One that is much further overflows onnxruntime's indices. */
const OUTSIDE = 8;

/** [to, from]: each row averages one of PyTorch's adaptive windows. */
function averages(from: number, to: number): number[][] {
  return range(to).map((row) => {
    const [first, end] = [Math.floor((row * from) / to), Math.ceil(((row + 1) * from) / to)];
    return range(from).map((at) => (at >= first && at < end ? 1 / (end - first) : 0));
  });
}

/** The pixels that PyTorch's rounding in f32 chooses, which Resize's may not. */
function nearest(b: Builder, x: Wire, axis: number, from: number, to: number): Wire {
  const positions = range(to).map((at) => Math.min(Math.floor(Math.fround(at * Math.fround(from / to))), from - 1));
  return b.add("Gather", [x, b.integers(positions)], { axis });
}

export const RESIZING: Translations = {
  adaptiveAvgPool2d(b, [x], _, { result }) {
    const [from, to] = [x.shape.slice(-2), result.shape.slice(-2)];
    const kernel = from.map((size, axis) => size / to[axis]);
    return batched(b, x, 2, (input) => {
      if (to.every((size) => size === 1)) return b.add("GlobalAveragePool", [input]);
      if (kernel.every(Number.isInteger))
        return b.add("AveragePool", [input], { kernel_shape: kernel, strides: kernel });
      const [down, across] = [0, 1].map((axis) =>
        b.constant(averages(from[axis], to[axis]).flat(), [to[axis], from[axis]], "float"),
      );
      return b.add("MatMul", [b.add("MatMul", [down, input]), b.add("Transpose", [across])]);
    });
  },

  interpolate(b, [x], { mode, alignCorners, antialias }, { result: { shape } }) {
    if (alignCorners && antialias) throw refusal("interpolate with both alignCorners and antialias");
    const isNearest = mode === "nearest";
    if (isNearest && [2, 3].some((axis) => shape[axis] % x.shape[axis] !== 0)) {
      return [2, 3].reduce((image, axis) => nearest(b, image, axis, x.shape[axis], shape[axis]), b.float(x));
    }
    return b.add("Resize", [b.float(x), undefined, undefined, b.integers(shape)], {
      mode: MODES[mode],
      coordinate_transformation_mode: isNearest ? "asymmetric" : alignCorners ? "align_corners" : "half_pixel",
      ...(isNearest && { nearest_mode: "floor" }),
      // These are Pillow's filters.
      ...(antialias && { antialias: 1, exclude_outside: 1, cubic_coeff_a: { float: -0.5 } }),
    });
  },

  gridSample(b, [x, grid], { mode, padding, alignCorners }) {
    const places = b.add("Clip", [b.float(grid), b.scalar(-OUTSIDE, "float"), b.scalar(OUTSIDE, "float")]);
    return b.add("GridSample", [b.float(x), places], {
      mode: MODES[mode],
      padding_mode: padding,
      align_corners: Number(alignCorners),
    });
  },
};
