// Which weights are quantised, and to what values.
import { assertDiffers, assertEqual, assertFails } from "../../support/assert.js";
import { assertMatches } from "../../support/expected.js";
import { f32, i32 } from "../../support/graphs.js";
import { BLOCK, assertEncodes, rowsOf } from "../../support/quantised.js";
import { buildFile } from "../../support/safetensors.js";
import { floats, uniform } from "../../support/seeded.js";
import { CONVOLUTIONS, LOOKUP, PRODUCTS, QUANTISED, assertProduct, graph, onLevels, tabulate } from "./shared.js";

export function testValues(test, { rlx, withOnnx, withEncoded }) {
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
