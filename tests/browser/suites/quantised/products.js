// Products, convolutions and lookups that read quantised weights.
import { assert, assertEqual } from "../../support/assert.js";
import { assertMatches } from "../../support/expected.js";
import { f32, i32 } from "../../support/graphs.js";
import { BLOCK, assertEncodes, largestOf, rowsOf } from "../../support/quantised.js";
import { floats, sizeOf, uniform } from "../../support/seeded.js";
import {
  ARITHMETIC,
  CONVOLUTIONS,
  LOOKUP,
  PRODUCTS,
  QUANTISED,
  TIED,
  assertProduct,
  graph,
  onLevels,
  rangeOf,
  tabulate,
} from "./shared.js";

export function testProducts(test, { isRounded, withEncoded, withTwin }) {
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
