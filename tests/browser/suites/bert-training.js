// A loaded BERT is a Model: it trains, saves, and runs inside another model.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch, assertMatches, loadExpected } from "../support/expected.js";
import { f32, i32, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { floats, integers } from "../support/seeded.js";
import { tinyBert } from "../support/tiny-bert.js";

const firstToken = (hidden) => hidden.slice(1, 0, 1).squeeze(1);

export default async function (test, { rlx, backend }) {
  const { tiny } = await loadExpected("bert");
  const { tiny: trained } = await loadExpected("bert-training");
  const { files, tensors, inputIds } = tinyBert({ ...tiny.info, config: trained.info.config });
  const load = () => rlx.loadBert(files, { backend, cache: false });
  const withTiny = (name, body) => test(name, async () => using(await load(), body));

  const x = {
    inputIds: integers("tuning/ids", [3, 7], 1, 40),
    attentionMask: i32(
      [7, 4, 1].flatMap((length) => Array.from({ length: 7 }, (_, i) => Number(i < length))),
      [3, 7],
    ),
    tokenTypeIds: integers("tuning/types", [3, 7], 0, 2),
  };
  const y = floats("tuning/y", [3, 24]);
  const loss = (hidden, target) => firstToken(hidden).mse(target, { reduction: "sum" });

  withTiny("it has the file's weights, and predicts from ids alone", async (bert) => {
    assertEqual(await bert.weights(), tensors);
    assertMatches(await bert.predict({ inputIds }), tiny.tensors.plain, "by name");
    assertMatches(await bert.predict(inputIds), tiny.tensors.plain, "from a bare tensor");
    await assertFails(() => bert.predict({ attentionMask: x.attentionMask }), "argument", "inputIds");
    await assertFails(() => bert.predict({ inputIds, mask: x.attentionMask }), "argument", "mask");
    await assertFails(() => bert.predict({ inputIds, tokenTypeIds: i32([0, 0, 0], [3, 1]) }), "shape", "tokenTypeIds");
  });

  withTiny("a step has transformers' loss and gradients", async (bert) => {
    const step = await gradientsOfStep(bert, loss, x, y);
    assertAllMatch({ loss: f32([step.loss], []), ...step.gradients }, trained.tensors);
  });

  for (const rate of ["hidden_dropout_prob", "attention_probs_dropout_prob"]) {
    test(`${rate} acts in training only`, async () => {
      const dropping = tinyBert({ ...tiny.info, config: { ...trained.info.config, [rate]: 0.5 } }).files;
      await using(await rlx.loadBert(dropping, { backend, cache: false }), async (bert) => {
        assertMatches(await bert.predict({ inputIds }), tiny.tensors.plain, "in evaluation");
        const trainer = bert.trainer({ loss, optimizer: "sgd", lr: 0 });
        const [first, second] = await trainer.fit({ x, y }, { epochs: 2, shuffle: false });
        assert(Math.abs(first.loss - second.loss) > 1e-4, `both steps had a loss of ${first.loss}`);
      });
    });
  }

  withTiny("fit lowers the loss, and embed and a saved file follow the new weights", async (bert) => {
    const before = await bert.embed("the cat sat");
    const trainer = bert.trainer({ loss, optimizer: "adamw", lr: 0.01 });
    const history = await trainer.fit({ x, y }, { epochs: 12 });
    assert(history[11].loss < history[0].loss / 2, `the loss went from ${history[0].loss} to ${history[11].loss}`);
    const after = await bert.embed("the cat sat");
    assert(
      after.data.some((value, i) => Math.abs(value - before.data[i]) > 0.01),
      "the embedding has not moved",
    );
    await using(await load(), async (fresh) => {
      await fresh.load(await bert.save());
      assertEqual(await fresh.embed("the cat sat"), after);
    });
  });

  withTiny("a head learns on top of it, and leaves it alone", async (bert) => {
    const forward = (ids, nn) => nn.linear("head", bert.call({ inputIds: ids }).mean(1), 3);
    await using(rlx.model(forward, { input: ["length"], dtype: "i32", seed: 1 }), async (model) => {
      const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 0.2 });
      const history = await trainer.fit({ x: inputIds, y: i32([2, 0, 1]) }, { epochs: 20 });
      assertNear([history[19].loss, history[19].accuracy], [0, 1], 0.1, "loss and accuracy");
      assertEqual(Object.keys(await model.weights()).sort(), ["head.bias", "head.weight"]);
    });
    assertEqual(await bert.weights(), tensors);
  });
}
