// Past a limit, the answer is a quick error; below it, the work is done.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { f32, filled, runner, using } from "../support/graphs.js";
import { convNet, convNetBatch } from "../support/networks.js";
import { rawFile } from "../support/safetensors.js";

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const one = async (f) => (await run({ x: f32([1, 2]) }, ({ x }, g) => ({ y: f(x, g) }))).y;
  const { tensorBytes, rank, graphNodes, headerBytes } = rlx.limits;

  test("a tensor that is too large is refused before anything is allocated", async () => {
    const before = rlx.heapBytes();
    for (const f of [
      (x, g) => g.full([tensorBytes / 4 + 1], 1),
      (x, g) => g.uniform([65536, 65536]),
      (x, g) => g.arange(2 ** 31 - 1),
      (x) => x.expand([65536, 65536, 65536, 65536, 2]).exp(),
      (x) => x.pad([[2 ** 31 - 1, 2 ** 31 - 1]]),
      (x, g) => g.full([1e5, 1], 1).matmul(g.full([1, 1e5], 1)),
    ]) {
      await assertFails(() => one(f), "limit");
    }
    const wide = () => rlx.model((x, nn) => nn.linear("fc", x, 1e6), { input: [1e5], backend }).weights();
    await assertFails(wide, "limit");
    assert(rlx.heapBytes() - before < 2 ** 25, `wasm memory grew by ${rlx.heapBytes() - before}`);
    assertEqual((await one((x) => x.neg())).data, [-1, -2]);
  });

  test("rank", async () => {
    const ones = (count) => Array(count).fill(1);
    assertEqual(await one((x) => x.reshape([...ones(rank - 1), 2]).neg()), f32([-1, -2], [...ones(rank - 1), 2]));
    await assertFails(() => one((x) => x.reshape([...ones(rank), 2])), "limit", String(rank));
    await assertFails(() => run({ x: filled(ones(10000), 1) }, ({ x }) => ({ x })), "limit");
  });

  test("a deep graph is differentiated and compiled without a stack overflow", async () => {
    const gradient = await one((x, g) => {
      let y = x;
      for (let i = 0; i < 2500; i++) y = y.add(x).neg().neg();
      return g.grad(y.square().sum(), [x])[0];
    });
    assertEqual(gradient.data, [2 * 2501 ** 2, 4 * 2501 ** 2]);
  });

  test("too many graph nodes", async () => {
    const grow = (x) => {
      for (let i = 0; i <= graphNodes; i++) x = x.sin();
      return x;
    };
    await assertFails(() => one(grow), "limit", /nodes|operations/);
    assertEqual((await one((x) => x.neg())).data, [-1, -2]);
  });

  test("a header that is too large, or nested too deep", async () => {
    for (const length of [BigInt(headerBytes) + 1n, 2n ** 32n + 2n, 2n ** 64n - 1n]) {
      const file = rawFile("{}");
      new DataView(file.buffer).setBigUint64(0, length, true);
      await assertFails(() => rlx.readSafetensors(file), ["limit", "format"]);
    }
    await assertFails(() => rlx.readSafetensors(rawFile(`{"a":${"[".repeat(1e6)}`)), ["limit", "format"]);
  });

  test("a loss that turns NaN or infinite stops fit, and says by which step", () =>
    using(convNet(rlx, { backend }), async (model) => {
      const [start, data] = [await model.weights(), convNetBatch(0, "mse", 60)];
      const fit = (lr, options) => model.trainer({ loss: "mse", optimizer: "sgd", lr }).fit(data, options);
      await assertFails(() => fit(1e6, { epochs: 1e5 }), "diverged", /step \d+/);
      model.setWeights(start);
      assert(Number.isFinite((await fit(0.01))[0].loss), "training does not recover");
      // One bad target in the last batch, with no later step to spread it.
      data.y.data[data.y.data.length - 1] = NaN;
      await assertFails(() => fit(0.01, { batchSize: 20, shuffle: false }), "diverged", "step 3");
    }));
}
