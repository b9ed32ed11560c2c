// Convolutions and pools, over one or two axes.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { sameShape } from "../../tensor.js";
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

const tooManyAxes = (dims: number) => (dims > 2 ? `a window of ${dims} axes` : undefined);

function refuseAxes({ attributes, inputs }: FileNode, { rank }: Facts): string | undefined {
  const kernel = attributes.get("kernel_shape")?.value as number[] | undefined;
  return tooManyAxes(kernel?.length ?? (rank(inputs[1]) ?? rank(inputs[0]) ?? 0) - 2);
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
  if (dims > 2) throw new RlxError("unsupported", `${tooManyAxes(dims)} is not supported`);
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

function convolve(call: Call, window: Window, transposed: boolean, bias?: Value): Value {
  const attributes = { axes: window.strides.length, geometry: geometryOf(window), groups: call.number("group", 1) };
  return call.tracing.trace.add("convolve", [call.value(0), call.value(1), bias], { ...attributes, transposed });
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
  if (crop.every((side) => side >= 0)) return convolve(call, cropped, true, bias);
  const y = convolve(call, cropped, true).pad([0, 0, ...crop].map((side) => [0, Math.max(-side, 0)]));
  return bias ? y.add(bias.reshape([y.shape[1], ...kernel.map(() => 1)])) : y;
}

function pool(call: Call, countIncludePad?: boolean): Value {
  const kernel = call.list("kernel_shape")!;
  const window = windowOf(call, kernel, keepingSize);
  // With auto_pad, the specification gives the same size whichever way it rounds.
  const ceilMode = call.text("auto_pad", "NOTSET") === "NOTSET" && call.number("ceil_mode", 0) === 1;
  const attributes = { axes: kernel.length, geometry: geometryOf(window), kernel: pair(kernel, 1) };
  return call.tracing.trace.add("pool", [call.value(0)], { ...attributes, ceilMode, countIncludePad });
}

export const WINDOWS: Record<string, Operator> = {
  Conv: {
    inputs: [2, 3],
    attributes: { ...WINDOW_ATTRIBUTES, group: "int" },
    refuse: refuseAxes,
    build: (call) => convolve(call, windowOf(call, kernelOf(call), keepingSize), false, call.optional(2)),
  },
  ConvTranspose: {
    inputs: [2, 3],
    attributes: { ...WINDOW_ATTRIBUTES, group: "int", output_padding: "ints", output_shape: "ints" },
    refuse: refuseAxes,
    build: convTranspose,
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
