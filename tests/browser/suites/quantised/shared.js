// The graphs, inputs and checks that the parts of the quantised suite have in common.
import { assert, assertEqual } from "../../support/assert.js";
import { using } from "../../support/graphs.js";
import { INT32, onnxFile } from "../../support/onnx-writer.js";
import { BLOCK, blocksOf, largestOf, rowsOf } from "../../support/quantised.js";
import { sizeOf, uniform } from "../../support/seeded.js";

export const QUANTISED = ["q8", "q4"];
/** What f32 arithmetic may lose of a sum, as a share of the sum of its terms' sizes. */
export const ARITHMETIC = 2e-6;

export const tabulate = (shape, element) => ({
  data: new Float32Array(sizeOf(shape)).map((_, at) => element(Math.floor(at / shape.at(-1)), at % shape.at(-1))),
  shape,
});
export const rangeOf = (values) => values.reduce((a, b) => Math.max(a, b)) - values.reduce((a, b) => Math.min(a, b));

/** Rows in which every block spans the 128 levels. The levels' spacing and start differ from block to block. */
export function onLevels(rows, width) {
  const draw = uniform("levels");
  return tabulate([rows, width], (row, at) => {
    const level = [0, 127][at % BLOCK] ?? Math.floor(128 * draw(row * width + at));
    const block = row + Math.floor(at / BLOCK);
    return (level - ((block * 37) % 128)) / 2 ** (4 + (block % 3));
  });
}

/** A graph from `x` to `y`. An Int32Array as `x` makes the input one of integers. */
export function graph(nodes, initializers, { data, shape }) {
  const input = { name: "x", shape: ["batch", ...shape.slice(1)], ...(data instanceof Int32Array && { type: INT32 }) };
  return onnxFile({ inputs: [input], nodes, outputs: ["y"], initializers });
}

/** The ways to multiply by a weight `w`. A matrix is [inputs, outputs], and the others are [outputs, inputs]. */
export const PRODUCTS = {
  MatMul: { isMatrix: true, nodes: [["MatMul", ["x", "w"], "y"]] },
  Gemm: { isMatrix: true, nodes: [["Gemm", ["x", "w"], "y"]] },
  "Gemm with transB": { nodes: [["Gemm", ["x", "w"], "y", { transB: 1 }]] },
  "MatMul with a Transpose": {
    nodes: [
      ["Transpose", ["w"], "t"],
      ["MatMul", ["x", "t"], "y"],
    ],
  },
};
export const LOOKUP = [["Gather", ["w", "x"], "y"]];
export const TIED = [
  ["Gather", ["w", "x"], "e"],
  ["Transpose", ["w"], "t"],
  ["MatMul", ["e", "t"], "y"],
];

/** [the weight's shape, the input's, the attributes] */
export const CONVOLUTIONS = {
  "3×3 over 32 channels": [[24, 32, 3, 3], [2, 32, 6, 6], { pads: [1, 1, 1, 1] }],
  "3×2 over 7 channels, strided and dilated": [[5, 7, 3, 2], [3, 7, 9, 8], { strides: [2, 1], dilations: [1, 2] }],
  "1×1 over 70 channels": [[9, 70, 1, 1], [1, 70, 3, 5], {}],
  "one axis": [[6, 13, 5], [2, 13, 11], { pads: [2, 1] }],
  "two groups": [[6, 5, 3, 3], [2, 10, 5, 5], { group: 2 }],
  depthwise: [[10, 1, 7, 7], [2, 10, 6, 6], { group: 10, pads: [3, 3, 3, 3] }],
};

export function helpers({ rlx, backend }) {
  const withOnnx = async (file, options, body) =>
    using(await rlx.loadOnnx(file, { backend, ...options }), (onnx) => body(onnx.asModel()));
  return {
    rlx,
    backend,
    withOnnx,
    isRounded: (encoding) => backend === "cpu" && QUANTISED.includes(encoding),
    /** Every weight is in `encoding`, whatever its size. */
    withEncoded: (file, encoding, body) => withOnnx(file, { policy: () => encoding }, body),
    /** The same graph in f32 on the CPU, with these weights. */
    withTwin: (file, weights, body) =>
      withOnnx(file, { backend: "cpu" }, (twin) => {
        twin.setWeights(weights);
        return body(twin);
      }),
  };
}

/** Compares `y` with x · wᵀ in f64. With `isRounded`, each input may be off by half a level. */
export function assertProduct(y, x, weightRows, isRounded, label) {
  assertEqual(y.shape, [x.shape[0], weightRows.length], `${label}: shape`);
  for (const [row, inputs] of rowsOf(x).entries()) {
    const blocks = blocksOf(inputs);
    // The CPU works from a block's least value, so its terms are as large as the block's largest.
    const slack = blocks.map((block) => ARITHMETIC * largestOf(block) + (isRounded ? rangeOf(block) / 254 : 0));
    for (const [column, weights] of weightRows.entries()) {
      const expected = weights.reduce((sum, w, at) => sum + w * inputs[at], 0);
      const bound = weights.reduce((sum, w, at) => sum + Math.abs(w) * slack[Math.floor(at / BLOCK)], 0);
      const found = y.data[row * weightRows.length + column];
      if (Math.abs(found - expected) <= bound) continue;
      assert(false, `${label}: y[${row}, ${column}] is ${found}, which is not within ${bound} of ${expected}`);
    }
  }
}
