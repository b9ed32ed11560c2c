// Convolutions and pools.
import type { Geometry } from "../../generated/relaxed.js";
import type { AttributesOf } from "../../graph/trace.js";
import { sidesOf } from "../axes.js";
import type { Builder, Wire } from "../builder.js";
import type { Context, Operand, Translations } from "./table.js";

type Convolved = [x: Operand, weight: Operand, bias: Operand | undefined];

/** Runs `build` on floats with a batch axis, which PyTorch lets an input with `axes` spatial axes go without. */
export function batched(b: Builder, x: Operand, axes: number, build: (x: Wire) => Wire): Wire {
  if (x.shape.length === axes + 2) return build(b.float(x));
  return b.add("Squeeze", [build(b.add("Unsqueeze", [b.float(x), b.integers([0])])), b.integers([0])]);
}

function convolve(
  b: Builder,
  [x, weight, bias]: Convolved,
  { axes, geometry, groups, transposed }: AttributesOf<"convolve">,
  outputPadding: Geometry["after"] = 0,
): Wire {
  const attributes = {
    kernel_shape: weight.shape.slice(2),
    strides: sidesOf(geometry.stride, axes),
    dilations: sidesOf(geometry.dilation, axes),
    pads: [...sidesOf(geometry.before, axes), ...sidesOf(geometry.after, axes)],
    group: groups,
    ...(transposed && { output_padding: sidesOf(outputPadding, axes) }),
  };
  return batched(b, x, axes, (input) =>
    b.add(transposed ? "ConvTranspose" : "Conv", [input, b.float(weight), bias && b.float(bias)], attributes),
  );
}

/**
 * onnxruntime wants an output padding below the stride. A larger one, which a dilation allows, is the same as cropping
 * less, and then adding zeros before the bias.
 */
function transposedWidely(
  b: Builder,
  [x, weight, bias]: Convolved,
  settings: AttributesOf<"convolve">,
  extra: number[],
): Wire {
  const { axes, geometry } = settings;
  const left = sidesOf(geometry.after, axes).map((width, axis) => width - extra[axis]);
  const after = left.map((width) => Math.max(width, 0));
  const y = convolve(b, [x, weight, undefined], { ...settings, geometry: { ...geometry, after } });
  const pads = [...Array(2 * x.shape.length - axes).fill(0), ...left.map((width) => Math.max(-width, 0))];
  const padded = b.add("Pad", [y, b.integers(pads)]);
  if (!bias) return padded;
  return b.add("Add", [padded, b.add("Reshape", [b.float(bias), b.integers([-1, ...Array(axes).fill(1)])])]);
}

const convolution =
  (axes: number, transposed: boolean) =>
  (b: Builder, inputs: Convolved, { options }: AttributesOf<"conv2d">) => {
    const { stride, dilation, padding, groups, samePadding, outputPadding } = options;
    const totals = sidesOf(dilation, axes).map((gap, axis) => gap * (inputs[1].shape[2 + axis] - 1));
    const [before, after] = [Math.floor, Math.ceil].map((round) =>
      samePadding ? totals.map((total) => round(total / 2)) : padding,
    );
    const settings = { axes, geometry: { stride, dilation, before, after }, groups, transposed };
    const extra = sidesOf(outputPadding, axes);
    const isWide = sidesOf(stride, axes).some((step, axis) => extra[axis] >= step);
    return (isWide ? transposedWidely : convolve)(b, inputs, settings, extra);
  };

/** Runtimes disagree on `ceil_mode`, so the room for the last window is written as padding. */
function pool(b: Builder, [x]: [Operand], settings: AttributesOf<"pool">, { result }: Context): Wire {
  const { axes, geometry, countIncludePad } = settings;
  const sides = [settings.kernel, geometry.stride, geometry.dilation, geometry.before, geometry.after];
  const [kernel, strides, dilations, before, after] = sides.map((pair) => sidesOf(pair, axes));
  const overhang = kernel.map((taps, axis) => {
    const reach = (result.shape.at(axis - axes)! - 1) * strides[axis] + (taps - 1) * dilations[axis] + 1;
    return Math.max(reach - before[axis] - x.shape.at(axis - axes)! - after[axis], 0);
  });
  const window = { kernel_shape: kernel, strides, dilations };
  const pads = [...before, ...after.map((width, axis) => width + overhang[axis])];
  return batched(b, x, axes, (input) => {
    if (countIncludePad === undefined) return b.add("MaxPool", [input], { ...window, pads });
    if (!countIncludePad || !overhang.some(Boolean)) {
      return b.add("AveragePool", [input], { ...window, pads, count_include_pad: Number(countIncludePad) });
    }
    // The stated padding counts towards the mean, and the overhang does not.
    const zeros = b.add("Pad", [input, b.integers([0, 0, ...before, 0, 0, ...after])]);
    return b.add("AveragePool", [zeros], { ...window, pads: [...before.map(() => 0), ...overhang] });
  });
}

function pool2d(
  b: Builder,
  inputs: [Operand],
  { kernel, stride, padding, ceilMode, countIncludePad }: AttributesOf<"maxPool2d"> & { countIncludePad?: boolean },
  context: Context,
): Wire {
  const geometry = { stride, dilation: 1, before: padding, after: padding };
  return pool(b, inputs, { axes: 2, geometry, kernel, ceilMode, countIncludePad }, context);
}

export const WINDOWS: Translations = {
  conv1d: convolution(1, false),
  conv2d: convolution(2, false),
  convTranspose1d: convolution(1, true),
  convTranspose2d: convolution(2, true),
  convolve: (b, inputs, attributes) => convolve(b, inputs, attributes),
  maxPool2d: pool2d,
  avgPool2d: pool2d,
  pool,
};
