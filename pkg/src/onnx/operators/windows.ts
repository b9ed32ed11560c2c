// Convolutions and pools, over up to three axes. The core has them for one and two.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { checkShape, sameShape, sizeOf } from "../../tensor.js";
import { type Call, type Facts, type Operator, expectShape } from "../call.js";
import { range } from "../known.js";
import type { FileNode } from "../proto.js";

/** Each list has a number for each spatial axis. */
interface Window {
  strides: number[];
  dilations: number[];
  before: number[];
  after: number[];
}

const WINDOW_ATTRIBUTES = {
  auto_pad: ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"],
  dilations: "ints",
  kernel_shape: "ints",
  pads: "ints",
  strides: "ints",
} satisfies Operator["attributes"];

function tooManyAxes(op: string, dims: number): string | undefined {
  return dims > (op === "ConvTranspose" ? 2 : 3) ? `a window of ${dims} axes` : undefined;
}

function refuseAxes({ op, attributes, inputs }: FileNode, { rank }: Facts): string | undefined {
  const kernel = attributes.get("kernel_shape")?.value as number[] | undefined;
  return tooManyAxes(op, kernel?.length ?? (rank(inputs[1]) ?? rank(inputs[0]) ?? 0) - 2);
}

function perAxis(call: Call, name: string, otherwise: number, each = 1): number[] {
  const length = each * (call.shape.length - 2);
  const given = call.list(name) ?? range(length).fill(otherwise);
  expectShape(given.length === length, `${name} ${show(given)} must have ${length} numbers for ${show(call.shape)}`);
  return given;
}

/** Splits each axis's total padding in two. The odd one goes at the end for SAME_UPPER, and otherwise at the start. */
function spread(call: Call, totals: number[]): Pick<Window, "before" | "after"> {
  const round = call.text("auto_pad", "NOTSET") === "SAME_UPPER" ? Math.floor : Math.ceil;
  const before = totals.map((total) => round(Math.max(total, 0) / 2));
  return { before, after: totals.map((total, axis) => total - before[axis]) };
}

/** `same` gives the total padding that SAME_UPPER and SAME_LOWER call for. */
function windowOf(call: Call, kernel: number[], same: (size: number, stride: number, reach: number) => number): Window {
  const [dims, mode] = [call.shape.length - 2, call.text("auto_pad", "NOTSET")];
  const refused = tooManyAxes(call.step.op, dims);
  if (refused) throw new RlxError("unsupported", `${refused} is not supported`);
  expectShape(
    dims > 0 && kernel.length === dims,
    `a kernel of ${show(kernel)} does not suit input ${show(call.shape)}`,
  );
  const [strides, dilations] = [perAxis(call, "strides", 1), perAxis(call, "dilations", 1)];
  const pads = perAxis(call, "pads", 0, 2);
  if (mode !== "NOTSET" && pads.some(Boolean)) throw new RlxError("format", `pads cannot go with auto_pad ${mode}`);
  if (!mode.startsWith("SAME")) return { strides, dilations, before: pads.slice(0, dims), after: pads.slice(dims) };
  const totals = kernel.map((taps, axis) =>
    same(call.shape[axis + 2], strides[axis], (taps - 1) * dilations[axis] + 1),
  );
  return { strides, dilations, ...spread(call, totals) };
}

const keepingSize = (size: number, stride: number, reach: number) =>
  Math.max(0, (Math.ceil(size / stride) - 1) * stride + reach - size);

/** The core takes pairs, in which a window over one axis is the second. */
const pair = (sizes: number[], neutral: number) => [neutral, ...sizes].slice(-2);

function geometryOf({ strides, dilations, before, after }: Window) {
  return { stride: pair(strides, 1), dilation: pair(dilations, 1), before: pair(before, 0), after: pair(after, 0) };
}

function kernelOf(call: Call): number[] {
  const [{ shape }, stated] = [call.inputs[1]!, call.list("kernel_shape")];
  const kernel = shape.slice(2);
  expectShape(sameShape(stated ?? kernel, kernel), `kernel_shape ${show(stated)} is not that of weight ${show(shape)}`);
  return kernel;
}

/** A window's axes from `start` up to `end`. */
function partOf({ strides, dilations, before, after }: Window, start: number, end: number): Window {
  const cut = (sizes: number[]) => sizes.slice(start, end);
  return { strides: cut(strides), dilations: cut(dilations), before: cut(before), after: cut(after) };
}

function convolve(call: Call, x: Value, weight: Value, window: Window, transposed: boolean, bias?: Value): Value {
  const attributes = { axes: window.strides.length, geometry: geometryOf(window), groups: call.number("group", 1) };
  return call.tracing.trace.add("convolve", [x, weight, bias], { ...attributes, transposed });
}

function conv(call: Call): Value {
  const [{ g }, x, weight, bias] = [call, call.value(0), call.value(1), call.optional(2)];
  const window = windowOf(call, kernelOf(call), keepingSize);
  if (x.shape.length < 5) return convolve(call, x, weight, window, false, bias);
  // Each slice of the result's depth becomes an example, whose channels are those of all the slices that it reads.
  const [[stride], [dilation], taps] = [window.strides, window.dilations, weight.shape[2]];
  const padded = x.pad(x.shape.map((_, axis) => (axis === 2 ? [window.before[0], window.after[0]] : [0, 0])));
  const depth = Math.floor((padded.shape[2] - (taps - 1) * dilation - 1) / stride) + 1;
  expectShape(
    stride > 0 && dilation > 0 && depth > 0,
    `the weight ${show(weight.shape)} does not fit ${show(x.shape)}`,
  );
  const slices = padded.take(g.arange(depth).mul(stride).unsqueeze(1).add(g.arange(taps).mul(dilation)), 2);
  const examples = slices.transpose(1, 2).flatten(2, 3).flatten(0, 1);
  const y = convolve(call, examples, weight.flatten(1, 2), partOf(window, 1, 3), false, bias);
  return y.reshape([x.shape[0], depth, ...y.shape.slice(1)]).transpose(1, 2);
}

function convTranspose(call: Call): Value {
  const [kernel, bias] = [kernelOf(call), call.optional(2)];
  const window = windowOf(call, kernel, (_, stride, reach) => reach - stride);
  const [extra, { strides, dilations }] = [perAxis(call, "output_padding", 0), window];
  const full = kernel.map(
    (taps, axis) => (call.shape[axis + 2] - 1) * strides[axis] + (taps - 1) * dilations[axis] + 1,
  );
  const isSame = call.text("auto_pad", "NOTSET").startsWith("SAME");
  // Some writers put the batch and the channels in output_shape too.
  const wanted = call.list("output_shape")?.slice(-kernel.length);
  const sizes = wanted ?? (isSame ? strides.map((stride, axis) => stride * call.shape[axis + 2]) : undefined);
  expectShape((sizes ?? kernel).length === kernel.length, `output_shape ${show(wanted)} is too short`);
  const { before, after } = sizes
    ? spread(
        call,
        full.map((size, axis) => size + extra[axis] - sizes[axis]),
      )
    : window;
  // A negative crop reaches past every tap, where the result is the bias alone.
  const crop = after.map((side, axis) => side - extra[axis]);
  const cropped = { strides, dilations, before, after: crop.map((side) => Math.max(side, 0)) };
  const [x, weight] = [call.value(0), call.value(1)];
  if (crop.every((side) => side >= 0)) return convolve(call, x, weight, cropped, true, bias);
  const y = convolve(call, x, weight, cropped, true).pad([0, 0, ...crop].map((side) => [0, Math.max(-side, 0)]));
  return bias ? y.add(bias.reshape([y.shape[1], ...kernel.map(() => 1)])) : y;
}

function pool(call: Call, countIncludePad?: boolean): Value {
  const kernel = call.list("kernel_shape")!;
  const window = windowOf(call, kernel, keepingSize);
  // With auto_pad, the specification gives the same size whichever way it rounds.
  const ceilMode = call.text("auto_pad", "NOTSET") === "NOTSET" && call.number("ceil_mode", 0) === 1;
  const over = (x: Value, sizes: number[], own: Window) => {
    const attributes = { axes: sizes.length, geometry: geometryOf(own), kernel: pair(sizes, 1) };
    return call.tracing.trace.add("pool", [x], { ...attributes, ceilMode, countIncludePad });
  };
  if (kernel.length < 3) return over(call.value(0), kernel, window);
  // Each slice is pooled, and then the depth.
  const [batch, channels, depth] = call.shape;
  const slices = over(call.value(0).flatten(1, 2), kernel.slice(1), partOf(window, 1, 3));
  const [rows, columns] = slices.shape.slice(2);
  const alongDepth = {
    strides: [window.strides[0], 1],
    dilations: [window.dilations[0], 1],
    before: [window.before[0], 0],
    after: [window.after[0], 0],
  };
  const y = over(slices.reshape([batch, channels, depth, rows * columns]), [kernel[0], 1], alongDepth);
  return y.reshape([batch, channels, y.shape[2], rows, columns]);
}

/** Adds up blocks, each at its place in an image. It is PyTorch's `fold`. */
function colToImage(call: Call): Value {
  const [{ g, shape }, sizes, kernel] = [call, checkShape(call.integers(1)!, "image_shape"), call.integers(2)!];
  const [strides, dilations] = ["strides", "dilations"].map((name) => call.list(name) ?? sizes.map(() => 1));
  const pads = call.list("pads") ?? range(2 * sizes.length).fill(0);
  const padded = sizes.map((size, axis) => size + pads[axis] + pads[axis + sizes.length]);
  const counts = padded.map(
    (size, axis) => Math.floor((size - (kernel[axis] - 1) * dilations[axis] - 1) / strides[axis]) + 1,
  );
  const [batch, channels] = [shape[0], shape[1] / sizeOf(kernel)];
  const fits =
    kernel.length === sizes.length && Number.isInteger(channels) && sameShape(shape.slice(2), [sizeOf(counts)]);
  expectShape(fits, `${show(shape)} does not hold the blocks of ${show(kernel)} in an image of ${show(sizes)}`);
  // For each element of a block and each block, its flat place in the padded image.
  let places = g.full([1, 1], 0, "i32");
  padded.forEach((size, axis) => {
    const taps = g.arange(kernel[axis]).mul(dilations[axis]).reshape([1, kernel[axis], 1, 1]);
    const own = taps.add(g.arange(counts[axis]).mul(strides[axis]));
    places = places.mul(size).unsqueeze(1).unsqueeze(3).add(own).flatten(2, 3).flatten(0, 1);
  });
  const blocks = call.value(0).reshape([batch, channels, sizeOf(places.shape)]);
  const sums = g
    .full([batch, channels, sizeOf(padded)], 0, blocks.dtype)
    .scatterAdd(2, places.flatten().expand(blocks.shape), blocks);
  return sizes.reduce(
    (x, size, axis) => x.slice(axis + 2, pads[axis], pads[axis] + size),
    sums.reshape([batch, channels, ...padded]),
  );
}

export const WINDOWS: Record<string, Operator> = {
  Conv: {
    inputs: [2, 3],
    attributes: { ...WINDOW_ATTRIBUTES, group: "int" },
    refuse: refuseAxes,
    build: conv,
  },
  ConvTranspose: {
    inputs: [2, 3],
    attributes: { ...WINDOW_ATTRIBUTES, group: "int", output_padding: "ints", output_shape: "ints" },
    refuse: refuseAxes,
    build: convTranspose,
  },
  Col2Im: {
    inputs: [3, 3],
    attributes: { dilations: "ints", pads: "ints", strides: "ints" },
    known: [1, 2],
    build: colToImage,
  },
  // storage_order is that of the indices.
  MaxPool: {
    outputs: 2,
    attributes: { ...WINDOW_ATTRIBUTES, ceil_mode: [0, 1], storage_order: [0, 1] },
    required: ["kernel_shape"],
    refuse: (node, facts) => (facts.isUsed(node.outputs[1]) ? "the output Indices" : refuseAxes(node, facts)),
    build: (call) => pool(call),
  },
  AveragePool: {
    attributes: { ...WINDOW_ATTRIBUTES, ceil_mode: [0, 1], count_include_pad: [0, 1] },
    required: ["kernel_shape"],
    refuse: refuseAxes,
    build: (call) => pool(call, call.number("count_include_pad", 0) === 1),
  },
};
