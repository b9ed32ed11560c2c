// What quantised weights take, while they load and afterwards.
import { assert, assertEqual } from "../../support/assert.js";
import { using } from "../../support/graphs.js";
import { SHARES, randomBert } from "../../support/quantised.js";
import { floats, integers } from "../../support/seeded.js";
import { PRODUCTS, QUANTISED, TIED, graph } from "./shared.js";

export function testMemory(test, { rlx, backend, withOnnx }) {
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
