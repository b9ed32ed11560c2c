// Indices and divisors for which PyTorch raises an error. A device cannot, so only the caller's own are refused.
import { assertEqual, assertFails } from "../support/assert.js";
import { f32, i32, runner } from "../support/graphs.js";

const OPERATIONS = {
  gather: ({ x, indices }) => x.gather(0, indices),
  scatter: ({ x, indices, source }) => x.scatter(0, indices, source),
  scatterAdd: ({ x, indices, source }) => x.scatterAdd(0, indices, source),
  oneHot: ({ indices }) => indices.oneHot(3),
};
/** For the indices 50 and -50. */
const CLAMPED = { gather: [30, 10], scatter: [2, 20, 1], scatterAdd: [12, 20, 31], oneHot: [0, 0, 0, 0, 0, 0] };

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const tensors = { x: f32([10, 20, 30]), source: f32([1, 2]) };

  for (const [name, operation] of Object.entries(OPERATIONS)) {
    test(`${name} refuses the caller's index out of range`, async () => {
      for (const index of [3, -1]) {
        const indices = i32([0, index]);
        const given = () => run({ ...tensors, indices }, (values) => ({ y: operation(values) }));
        await assertFails(given, "argument", String(index));
        const constant = () =>
          run(tensors, (values, g) => ({ y: operation({ ...values, indices: g.constant(indices) }) }));
        await assertFails(constant, "argument", String(index));
      }
    });

    test(`${name} with a computed index out of range`, async () => {
      const trace = (values) => ({ y: operation({ ...values, indices: values.signs.mul(50) }) });
      const { y } = await run({ ...tensors, signs: i32([1, -1]) }, trace);
      assertEqual(y.data, CLAMPED[name]);
    });
  }

  test("a clamped index gets the gradient", async () => {
    const { gradient } = await run({ ...tensors, signs: i32([1, -1]) }, ({ x, source, signs }, g) => ({
      gradient: g.grad(x.gather(0, signs.mul(50)).mul(source).sum(), [x])[0],
    }));
    assertEqual(gradient.data, [2, 0, 1]);
  });

  test("only the ignored label may lie outside the classes", async () => {
    const logits = f32([1, 2, 3, 4], [2, 2]);
    const loss = (labels, options) =>
      run({ logits, labels: i32(labels) }, ({ logits, labels }) => ({ y: logits.crossEntropy(labels, options) }));
    assertEqual(await loss([1, 7], { ignoreIndex: 7 }), await loss([1, -100]));
    await assertFails(() => loss([1, -100], { ignoreIndex: 7 }), "argument", "-100");
    await assertFails(() => loss([1, -99]), "argument", "-99");
  });

  test("integer division by a computed zero gives zero, and the one overflow wraps", async () => {
    const inputs = { a: i32([7, -7, 0, -2147483648]), b: i32([1, 1, 1, 0]) };
    const results = await run(inputs, ({ a, b }) => ({ quotient: a.floorDiv(b.sub(1)), rest: a.remainder(b.sub(1)) }));
    assertEqual(results, { quotient: i32([0, 0, 0, -2147483648]), rest: i32([0, 0, 0, 0]) });
  });
}
