// Hashes of results that are large enough to be shared among threads, for comparing one thread count with another.
import { runner, using } from "../support/graphs.js";
import { floats, integers } from "../support/seeded.js";

async function digest(bytes) {
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return [...hash.subarray(0, 8)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export default function (test, { rlx, backend }) {
  test("operations", async () => {
    const inputs = { a: floats("a", [515, 700]), b: floats("b", [700, 390]), i: integers("i", [9001], 0, 515) };
    const results = await runner(rlx, { backend, seed: 1 })(inputs, ({ a, b, i }, g) => ({
      product: a.matmul(b).softmax(),
      total: a.exp().sum(),
      columns: a.mul(g.normal(a.shape)).sum(0),
      scattered: g.grad(a.take(i).square().sum(), [a])[0],
    }));
    return digest(rlx.writeSafetensors(results));
  });

  for (const slug of ["cifar-cnn", "resnet"]) {
    test(slug, () =>
      using(rlx.model(slug, { backend, seed: 1 }), async (model) => {
        const data = { x: floats("x", [40, 3, 32, 32]), y: integers("y", [40], 0, 10) };
        await model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 1e-3 }).fit(data, { batchSize: 16 });
        return digest(await model.save());
      }),
    );
  }
}
