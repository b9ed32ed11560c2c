// Weights in q8 and q4: their values, the products that read them, their memory, and training around them.
//
// A GPU computes in f32 with the decoded weights. The CPU also rounds a product's other operand, in blocks of 32, to
// 128 even levels from the block's least value to its greatest, or finer ones without relaxed SIMD.
// Inputs on those levels lose nothing by that.
import { assert, assertDiffers, assertEqual, assertFails } from "../support/assert.js";
import { assertAllMatch, assertMatches } from "../support/expected.js";
import { f32, i32, mapValues, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { INT32, onnxFile } from "../support/onnx-writer.js";
import {
  BLOCK,
  SHARES,
  assertEncodes,
  blocksOf,
  largestOf,
  randomBert,
  randomResNet18,
  rowsOf,
} from "../support/quantised.js";
import { buildFile } from "../support/safetensors.js";
import { floats, integers, sizeOf, uniform, weight } from "../support/seeded.js";
import { fewerOnSoftware } from "../support/selection.js";

/** These need few shaders between them. */
const ON_SOFTWARE = [
  /^loading|^a matrix stays small|rounded in blocks|very small|save gives|refused|^precision|^a policy/,
  /from 77 to 37|the largest codes|blocks of zeros|spoils its own row/,
  /^q8: (a convolution, 3×2|a BERT|MatMul from 128)/,
  /^q4: (a convolution, depthwise|a table|gradients flow through frozen products of 40)/,
];

const QUANTISED = ["q8", "q4"];
/** What f32 arithmetic may lose of a sum, as a share of the sum of its terms' sizes. */
const ARITHMETIC = 2e-6;
/**
 * For a whole network on the CPU, as a share of the largest output. One product's inputs are off by at most 1/127 of
 * their largest, and errors of this kind add up as a root of squares: 0.03 allows that worst case in 15 layers.
 */
const ROUNDED_NETWORK = 0.03;

const tabulate = (shape, element) => ({
  data: new Float32Array(sizeOf(shape)).map((_, at) => element(Math.floor(at / shape.at(-1)), at % shape.at(-1))),
  shape,
});
const rangeOf = (values) => values.reduce((a, b) => Math.max(a, b)) - values.reduce((a, b) => Math.min(a, b));
const bytesOf = (tensors) => Object.values(tensors).reduce((sum, { data }) => sum + data.byteLength, 0);

/** Rows in which every block spans the 128 levels. The levels' spacing and start differ from block to block. */
function onLevels(rows, width) {
  const draw = uniform("levels");
  return tabulate([rows, width], (row, at) => {
    const level = [0, 127][at % BLOCK] ?? Math.floor(128 * draw(row * width + at));
    const block = row + Math.floor(at / BLOCK);
    return (level - ((block * 37) % 128)) / 2 ** (4 + (block % 3));
  });
}

/** A graph from `x` to `y`. An Int32Array as `x` makes the input one of integers. */
function graph(nodes, initializers, { data, shape }) {
  const input = { name: "x", shape: ["batch", ...shape.slice(1)], ...(data instanceof Int32Array && { type: INT32 }) };
  return onnxFile({ inputs: [input], nodes, outputs: ["y"], initializers });
}

/** The ways to multiply by a weight `w`. A matrix is [inputs, outputs], and the others are [outputs, inputs]. */
const PRODUCTS = {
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
const LOOKUP = [["Gather", ["w", "x"], "y"]];
const TIED = [
  ["Gather", ["w", "x"], "e"],
  ["Transpose", ["w"], "t"],
  ["MatMul", ["e", "t"], "y"],
];

/** [the weight's shape, the input's, the attributes] */
const CONVOLUTIONS = {
  "3×3 over 32 channels": [[24, 32, 3, 3], [2, 32, 6, 6], { pads: [1, 1, 1, 1] }],
  "3×2 over 7 channels, strided and dilated": [[5, 7, 3, 2], [3, 7, 9, 8], { strides: [2, 1], dilations: [1, 2] }],
  "1×1 over 70 channels": [[9, 70, 1, 1], [1, 70, 3, 5], {}],
  "one axis": [[6, 13, 5], [2, 13, 11], { pads: [2, 1] }],
  "two groups": [[6, 5, 3, 3], [2, 10, 5, 5], { group: 2 }],
  depthwise: [[10, 1, 7, 7], [2, 10, 6, 6], { group: 10, pads: [3, 3, 3, 3] }],
};

function helpers({ rlx, backend }) {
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
function assertProduct(y, x, weightRows, isRounded, label) {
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

function testMemory(test, { rlx, backend, withOnnx }) {
  const SIZE = 2048;

  // First, because wasm memory never shrinks.
  test("loading never holds a weight's f32 values in wasm memory", async () => {
    const w = floats("w", [SIZE, SIZE]);
    const bert = randomBert({ words: (SIZE * SIZE) / 64, width: 64, inner: 64, heads: 2 });
    const before = rlx.heapBytes();
    const check = (what) => {
      const growth = rlx.heapBytes() - before;
      assert(growth < 0.75 * w.data.byteLength, `wasm memory has grown by ${growth} bytes with ${what}`);
    };
    for (const precision of QUANTISED) {
      await using(await rlx.loadBert(bert.files, { backend, precision }), () => check(`BERT in ${precision}`));
      for (const name of ["MatMul", "Gemm with transB"]) {
        await withOnnx(graph(PRODUCTS[name].nodes, { w }, w), { precision }, () => check(`${name} in ${precision}`));
      }
    }
  });

  for (const [name, nodes, input] of [
    ["a matrix", PRODUCTS.MatMul.nodes, (rows) => floats("x", [rows, SIZE])],
    ["a table that is also the head", TIED, (rows) => integers("x", [rows], 0, SIZE)],
  ]) {
    test(`${name} stays small, also after predicting`, async () => {
      const w = floats("w", [SIZE, SIZE]);
      const [before, shares] = [rlx.memory()[backend], {}];
      for (const precision of QUANTISED) {
        await withOnnx(graph(nodes, { w }, input(1)), { precision }, async (model) => {
          const share = () => (rlx.memory()[backend] - before) / w.data.byteLength;
          await model.predict(input(1));
          shares[precision] = share();
          assert(share() <= SHARES[precision], `${precision} takes ${share()} of f32`);
          // A GPU keeps partial sums for several rows. A decoded copy would add 1.
          await model.predict(input(5));
          assert(share() < 0.5, `${precision} takes ${share()} of f32 after five rows`);
        });
      }
      assertEqual(rlx.memory()[backend], before, "memory after disposing");
      return shares;
    });
  }
}

function testValues(test, { rlx, withOnnx, withEncoded }) {
  /** Sizes change with the row, and after each 32 along it, so that a block cut another way is too coarse. */
  const uneven = (shape, size = 1) => {
    const draw = uniform("uneven");
    const power = (row, at) => ((row + 3 * Math.floor(at / BLOCK)) % 7) - 3;
    return tabulate(shape, (row, at) => (2 * draw(row * shape.at(-1) + at) - 1) * 4 ** power(row, at) * size);
  };
  const decode = (nodes, w, x, encoding) =>
    withEncoded(graph(nodes, { w }, x), encoding, async (model) => (await model.weights()).w);
  const linear = PRODUCTS["Gemm with transB"].nodes;

  for (const encoding of QUANTISED) {
    test(`${encoding}: each row is rounded in blocks of 32`, async () => {
      for (const shape of [
        [1, 1],
        [3, 31],
        [37, 77],
        [64, 128],
      ]) {
        const w = uneven(shape);
        for (const [name, { nodes, isMatrix }] of Object.entries(PRODUCTS)) {
          const x = floats("x", [1, shape[isMatrix ? 0 : 1]]);
          assertEncodes(await decode(nodes, w, x, encoding), w, encoding, { isMatrix, label: `${name}'s [${shape}]` });
        }
        assertEncodes(await decode(LOOKUP, w, i32([0]), encoding), w, encoding, { label: `a table of [${shape}]` });
      }
      for (const [label, [shape, input, attributes]] of Object.entries(CONVOLUTIONS)) {
        const [w, nodes] = [uneven(shape), [["Conv", ["x", "w"], "y", attributes]]];
        assertEncodes(await decode(nodes, w, floats("x", input), encoding), w, encoding, { label });
      }
    });

    test(`${encoding}: very small and very large weights keep their precision`, async () => {
      for (const size of [1e-12, 1e12]) {
        const w = uneven([5, 70], size);
        assertEncodes(await decode(linear, w, w, encoding), w, encoding, { label: `a weight of about ${size}` });
      }
    });

    test(`${encoding}: save gives the decoded values, and setWeights and load encode again`, async () => {
      const [first, second, x] = [floats("first", [37, 77]), floats("second", [37, 77]), onLevels(5, 77)];
      const decoded = await decode(linear, second, x, encoding);
      for (const change of [
        (model) => model.setWeights({ w: second }),
        (model) => model.load(buildFile({ w: second })),
      ]) {
        await withEncoded(graph(linear, { w: first }, x), encoding, async (model) => {
          await model.predict(x);
          await change(model);
          assertEqual((await model.weights()).w, decoded, "the weight");
          assertEqual(rlx.readSafetensors(await model.save()).tensors.w, decoded, "the saved weight");
          assertProduct(await model.predict(x), x, rowsOf(decoded), false, "after the change");
        });
      }
    });

    test(`${encoding}: NaN and infinities are refused, and nothing is set`, async () => {
      const [w, b] = [floats("w", [37, 77]), floats("b", [37])];
      const fileOf = (weights) => graph([["Gemm", ["x", "w", "b"], "y", { transB: 1 }]], weights, w);
      const [options, codes] = [{ precision: encoding }, ["argument", "format", "unsupported"]];
      const before = rlx.memory();
      for (const value of [NaN, Infinity, -Infinity]) {
        const spoilt = { b: floats("other", [37]), w: f32(w.data.with(-1, value), w.shape) };
        await assertFails(() => withOnnx(fileOf(spoilt), options, () => {}), codes, '"w"');
        await withOnnx(fileOf({ w, b }), options, async (model) => {
          const weights = await model.weights();
          await assertFails(() => model.setWeights(spoilt), codes, '"w"');
          await assertFails(() => model.load(buildFile(spoilt)), codes, '"w"');
          assertEqual(await model.weights(), weights, "the weights");
        });
      }
      assertEqual(rlx.memory(), before, "memory afterwards");
    });
  }

  const mixed = {
    table: floats("table", [40, 64]),
    added: floats("added", [64, 64]),
    w: floats("w", [64, 64]),
    b: floats("b", [64]),
    narrowing: floats("narrowing", [1, 64]),
    thin: floats("thin", [64, 1]),
  };
  const mixedFile = graph(
    [
      ["Gather", ["table", "x"], "a"],
      ["Add", ["a", "added"], "c"],
      ["Gemm", ["c", "w", "b"], "d", { transB: 1 }],
      ["Gemm", ["d", "narrowing"], "e", { transB: 1 }],
      ["Gemm", ["e", "thin"], "y", { transB: 1 }],
    ],
    mixed,
    i32([0]),
  );
  const weightsWith = (options) => withOnnx(mixedFile, options, (model) => model.weights());

  test("precision quantises the products and tables that it at least halves, and nothing else", async () => {
    for (const precision of QUANTISED) {
      const weights = await weightsWith({ precision });
      for (const label of ["table", "w"]) assertEncodes(weights[label], mixed[label], precision, { label });
      for (const name of ["added", "b", "thin"]) assertEqual(weights[name], mixed[name], name);
    }
  });

  test("a policy is obeyed for any weight", async () => {
    const chosen = { table: "f32", w: "q8", b: "q4", added: "q8" };
    const weights = await weightsWith({ precision: "q4", policy: (name) => chosen[name] });
    assertEqual(weights.table, mixed.table, "the table");
    assertEncodes(weights.w, mixed.w, "q8");
    for (const [name, tolerance] of Object.entries({ b: 1 / 8, added: 1 / 250 })) {
      assertDiffers(weights[name], mixed[name], name);
      assertMatches(weights[name], mixed[name], name, { tolerance });
    }
  });

  test("another precision is refused, with a list of those that there are", async () => {
    const listed = ['"f32"', '"f16"', '"q8"', '"q4"'];
    await assertFails(() => weightsWith({ precision: "q2" }), "argument", "q2", ...listed);
    await assertFails(() => weightsWith({ policy: () => "Q8" }), "argument", "Q8", ...listed);
  });
}

function testProducts(test, { isRounded, withEncoded, withTwin }) {
  /** Runs `body(predict, rows)` for a product with `w`, where `rows` are those of the decoded weight. */
  function withProduct(name, w, encoding, body) {
    const { nodes, isMatrix } = PRODUCTS[name];
    const file = graph(nodes, { w }, { shape: [1, w.shape[isMatrix ? 0 : 1]] });
    return withEncoded(file, encoding, async (model) =>
      body((x) => model.predict(x), rowsOf((await model.weights()).w, isMatrix)),
    );
  }

  function testSizes(name, encoding, [inputs, outputs], counts) {
    test(`${encoding}: ${name} from ${inputs} to ${outputs}, with ${counts.join(", ")} rows`, () => {
      const w = floats("w", PRODUCTS[name].isMatrix ? [inputs, outputs] : [outputs, inputs]);
      return withProduct(name, w, encoding, async (predict, rows) => {
        for (const count of counts) {
          const [exact, any] = [onLevels(count, inputs), floats("x", [count, inputs], -1, 3)];
          assertProduct(await predict(exact), exact, rows, false, `${count} rows on the levels`);
          assertProduct(await predict(any), any, rows, isRounded(encoding), `${count} rows`);
        }
      });
    });
  }

  for (const encoding of ["f32", "f16", ...QUANTISED]) {
    testSizes("Gemm with transB", encoding, [77, 37], [1, 2, 3, 4, 5, 67]);
    testSizes("MatMul", encoding, [128, 96], [1, 4, 70]);
    testSizes("Gemm", encoding, [2101, 19], [1, 5]);
  }

  for (const encoding of QUANTISED) {
    testSizes("MatMul with a Transpose", encoding, [33, 131], [1, 5]);
    testSizes("MatMul", encoding, [1, 1], [1, 5]);

    const withLinear = (element, body) => withProduct("Gemm with transB", tabulate([37, 77], element), encoding, body);
    /** Products of up to four rows have kernels of their own, so each row of `x` also goes alone. */
    const eachWay = (x) => [x, ...rowsOf(x).map((row) => f32(row, [1, row.length]))];

    // x86 reads a relaxed dot's second operand as unsigned and saturates each pair's sum, where ARM does neither.
    test(`${encoding}: the largest codes times the largest inputs are exact`, () => {
      const signs = [() => 1, () => -1, (at) => (-1) ** at, (at) => (at & 2) - 1, (at) => (at % BLOCK ? 1 : -1)];
      return withLinear(
        (row, at) => signs[row % signs.length](at),
        async (predict, rows) => {
          const patterns = [...signs, (at) => (at % BLOCK ? -1 : 1), (at) => (at % BLOCK ? 1 : 0)];
          for (const x of eachWay(tabulate([patterns.length, 77], (row, at) => 1000 * patterns[row](at)))) {
            assertProduct(await predict(x), x, rows, false, `${x.shape[0]} rows`);
          }
        },
      );
    });

    test(`${encoding}: blocks of zeros, constant blocks, and inputs of any size`, () => {
      const draw = uniform("zeros");
      return withLinear(
        (row, at) => (row === 3 || Math.floor(at / BLOCK) === row % 4 ? 0 : draw(row * 77 + at) - 0.5),
        async (predict, rows) => {
          assertEqual(largestOf(rows[3]) + largestOf(rows[1].subarray(BLOCK, 2 * BLOCK)), 0, "the decoded zeros");
          const patterns = [
            () => 0,
            () => -2.5,
            (at) => (at < BLOCK ? 0 : draw(at)),
            (at) => 100 + draw(at),
            (at) => (draw(at) - 0.5) * 1e-20,
            (at) => (draw(at) - 0.5) * 1e20,
            (at) => (at === 5 ? 1e4 : draw(at)),
          ];
          for (const x of eachWay(tabulate([patterns.length, 77], (row, at) => patterns[row](at)))) {
            assertProduct(await predict(x), x, rows, isRounded(encoding), `${x.shape[0]} rows from ${x.data[40]}`);
          }
        },
      );
    });

    test(`${encoding}: NaN or an infinity spoils its own row, and no other`, () =>
      withProduct("Gemm with transB", floats("w", [37, 77]), encoding, async (predict) => {
        for (const count of [1, 5]) {
          const x = floats("x", [count, 77]);
          const [clean, last] = [rowsOf(await predict(x)), count - 1];
          for (const value of [NaN, Infinity, -Infinity]) {
            for (const at of [0, 41, 76]) {
              const found = rowsOf(await predict(f32(x.data.with(last * 77 + at, value), x.shape)));
              assert(!found[last].some(Number.isFinite), `${value} at ${at}, of ${count} rows, gives ${found[last]}`);
              assertEqual(found.slice(0, last), clean.slice(0, last), "the other rows");
            }
          }
        }
      }));

    for (const [name, [shape, input, attributes]] of Object.entries(CONVOLUTIONS)) {
      test(`${encoding}: a convolution, ${name}`, () => {
        const any = floats("x", input);
        // With only two values, of which one is that of the padding, any block is on its levels.
        const exact = { data: any.data.map((x) => (x > 0 ? 1.5 : 0)), shape: input };
        const file = graph([["Conv", ["x", "w"], "y", attributes]], { w: floats("w", shape) }, any);
        return withEncoded(file, encoding, async (model) => {
          const weights = await model.weights();
          const sizes = rowsOf(weights.w).map((row) => row.reduce((sum, w) => sum + Math.abs(w), 0));
          for (const x of [exact, any]) {
            const [y, expected] = [await model.predict(x), await withTwin(file, weights, (twin) => twin.predict(x))];
            assertEqual(y.shape, expected.shape, "the shape");
            const slack = 2 * ARITHMETIC + (x === any && isRounded(encoding) ? rangeOf(x.data) / 254 : 0);
            const bound = (at) => slack * sizes[Math.floor(at / sizeOf(y.shape.slice(2))) % sizes.length];
            const at = y.data.findIndex((found, at) => !(Math.abs(found - expected.data[at]) <= bound(at)));
            assert(at < 0, `y[${at}] is ${y.data[at]}, which is not within ${bound(at)} of ${expected.data[at]}`);
          }
        });
      });
    }

    test(`${encoding}: a table gives its decoded rows, and may also be the head`, async () => {
      const [w, ids] = [floats("w", [37, 77]), i32([36, 0, 5, -1, 5])];
      const lookUp = (rows) => tabulate([ids.data.length, 77], (row, at) => rows.at(ids.data[row])[at]);
      await withEncoded(graph(LOOKUP, { w }, ids), encoding, async (model) => {
        assertEqual(await model.predict(ids), lookUp(rowsOf((await model.weights()).w)), "the rows");
      });
      await withEncoded(graph(TIED, { w }, ids), encoding, async (model) => {
        const { w: decoded } = await model.weights();
        assertEncodes(decoded, w, encoding);
        const rows = rowsOf(decoded);
        assertProduct(await model.predict(ids), lookUp(rows), rows, isRounded(encoding), "the logits");
      });
    });

    test(`${encoding}: a weight that no product reads is decoded where it is used`, () => {
      const x = floats("x", [3, 5, 37]);
      const weights = { gain: floats("gain", [5, 37]), bias: floats("bias", [37]) };
      const nodes = [
        ["Mul", ["x", "gain"], "scaled"],
        ["Add", ["scaled", "bias"], "y"],
      ];
      const file = graph(nodes, weights, x);
      return withEncoded(file, encoding, async (model) => {
        const expected = await withTwin(file, await model.weights(), (twin) => twin.predict(x));
        assertMatches(await model.predict(x), expected, "y", { tolerance: ARITHMETIC });
      });
    });
  }
}

function testTraining(test, { withOnnx, withTwin }) {
  const NETWORKS = {
    "products of 3 rows": [[3, 9], ["MatMul"], [9, 77], [77, 37]],
    "products of 40 rows": [
      [40, 9],
      ["Gemm", { transB: 1 }],
      [77, 9],
      [37, 77],
    ],
    convolutions: [[2, 3, 6, 6], ["Conv"], [13, 3, 1, 1], [7, 13, 3, 3]],
  };

  for (const precision of QUANTISED) {
    for (const [name, [input, [op, attributes], ...shapes]] of Object.entries(NETWORKS)) {
      test(`${precision}: gradients flow through frozen ${name}`, () => {
        const x = floats("x", input);
        const nodes = [
          [op, ["x", "first"], "hidden", attributes],
          [op, ["hidden", "frozen"], "y", attributes],
        ];
        const weights = mapValues({ first: shapes[0], frozen: shapes[1] }, (shape, part) => weight("w", part, shape));
        const file = graph(nodes, weights, x);
        // The loss is linear, so its gradient does not depend on how the forward pass was rounded.
        const loss = (y, _, g) => y.mul(g.constant(floats("cotangent", y.shape))).sum();
        const step = (model) => gradientsOfStep(model, loss, x, undefined, { trainable: (part) => part === "first" });
        return withOnnx(file, { policy: (part) => (part === "frozen" ? precision : undefined) }, async (model) => {
          const expected = await withTwin(file, await model.weights(), step);
          assertAllMatch((await step(model)).gradients, expected.gradients);
          await assertFails(() => gradientsOfStep(model, loss, x), "unsupported", precision, "frozen");
        });
      });
    }
  }
}

function testModels(test, { rlx, backend, isRounded }) {
  /** Checks the weights, and compares the output with f32 on the CPU. Gives the error and the share of memory. */
  async function check(load, { tensors, files }, precision, x, checked) {
    const before = rlx.memory()[backend];
    const { weights, y, share } = await using(await load(files, { backend, precision }), async (model) => ({
      y: await model.predict(x),
      share: (rlx.memory()[backend] - before) / bytesOf(tensors),
      weights: await model.weights(),
    }));
    for (const [label, tensor] of Object.entries(tensors)) {
      if (tensor.shape.length === 1) assertEqual(weights[label], tensor, label);
      else if (checked.test(label)) assertEncodes(weights[label], tensor, precision, { label });
    }
    const expected = await using(await load(files, { backend: "cpu" }), (twin) => {
      twin.setWeights(weights);
      return twin.predict(x);
    });
    const error = assertMatches(y, expected, "the output", {
      tolerance: isRounded(precision) ? ROUNDED_NETWORK : 1e-4,
    });
    return { error, share };
  }
  const [loadBert, loadResNet] = [rlx.loadBert.bind(rlx), rlx.loadResNet.bind(rlx)];
  let resNet;

  for (const precision of QUANTISED) {
    test(`${precision}: a BERT of odd sizes`, async () => {
      const bert = randomBert({ words: 50, width: 90, inner: 125, heads: 3 });
      const inputs = { inputIds: integers("ids", [3, 7], 0, 50) };
      return (await check(loadBert, bert, precision, inputs, /word|position|encoder/)).error;
    });

    test(`${precision}: a ResNet, whose batch norms do not make it a copy in f32`, async () => {
      resNet ??= randomResNet18();
      const figures = await check(loadResNet, resNet, precision, floats("x", [1, 3, 32, 32]), /^(conv1|layer2\.0)/);
      assert(figures.share <= SHARES[precision], `it takes ${figures.share} of f32 after predicting`);
      return figures;
    });
  }

  test("a head learns over a frozen, quantised BERT", async () => {
    const { files } = randomBert({ words: 50, width: 90, inner: 125, heads: 3 });
    const [x, y] = [integers("ids", [3, 7], 0, 50), i32([0, 1, 2])];
    await using(await loadBert(files, { backend, precision: "q8" }), async (bert) => {
      const forward = (inputIds, nn) => nn.linear("head", bert.call({ inputIds }).mean(1), 3);
      await using(rlx.model(forward, { input: [7], dtype: "i32", backend, seed: 1 }), async (model) => {
        const trainer = model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: 0.1 });
        const losses = [];
        while (losses.length < 10) {
          await trainer.step(x, y);
          losses.push(await trainer.loss());
        }
        assert(losses.at(-1) < losses[0] / 2, `the losses are ${losses}`);
      });
    });
  });
}

export default function (test, context) {
  const selected = fewerOnSoftware(test, context, ON_SOFTWARE);
  for (const define of [testMemory, testValues, testProducts, testTraining, testModels]) {
    define(selected, helpers(context));
  }
}
