// Whole networks with quantised weights.
import { assert, assertEqual } from "../../support/assert.js";
import { assertMatches } from "../../support/expected.js";
import { i32, using } from "../../support/graphs.js";
import { SHARES, assertEncodes, randomBert, randomResNet18 } from "../../support/quantised.js";
import { floats, integers } from "../../support/seeded.js";
import { QUANTISED } from "./shared.js";

/**
 * For a whole network on the CPU, as a share of the largest output. One product's inputs are off by at most 1/127 of
 * their largest, and errors of this kind add up as a root of squares: 0.03 allows that worst case in 15 layers.
 */
const ROUNDED_NETWORK = 0.03;

const bytesOf = (tensors) => Object.values(tensors).reduce((sum, { data }) => sum + data.byteLength, 0);

export function testModels(test, { rlx, backend, isRounded }) {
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
