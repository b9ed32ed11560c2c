// What `fit` must not leave behind: weights that are not numbers, or weights changed by a run that was bound to fail.
import { assertEqual, assertFails } from "../support/assert.js";
import { f32, filled, using } from "../support/graphs.js";

export default function (test, { rlx, backend }) {
  const withModel = (name, forward, body) => test(name, () => using(rlx.model(forward, { input: [4], backend }), body));
  const distance = (x, nn) => nn.linear("fc", x, 3, { bias: false }).square().sum(1, true).sqrt();
  const SGD = { loss: "mse", optimizer: "sgd", lr: 0.01 };
  const y = filled([8, 1], 1);

  withModel("a NaN from the last update is divergence", distance, async (model) => {
    const x = filled([8, 4], 1);
    x.data.fill(0, 7 * 4);
    const fit = () => model.trainer(SGD).fit({ x, y }, { batchSize: 4, shuffle: false });
    await assertFails(fit, "diverged", "fc.weight");
  });

  withModel("so is an infinity", distance, (model) =>
    assertFails(() => model.trainer({ ...SGD, lr: 1e38 }).fit({ x: filled([8, 4], 100), y }), "diverged", "fc.weight"),
  );

  const masked = (x, nn) =>
    x
      .add(nn.param("mask", [4]))
      .softmax()
      .slice(1, 0, 1);
  withModel("a weight that was infinite on purpose is not, until it turns NaN", masked, async (model) => {
    model.setWeights({ mask: f32([0, 0, 0, -Infinity]) });
    assertEqual((await model.trainer(SGD).fit({ x: filled([8, 4], 1), y })).length, 1);
    const decaying = model.trainer({ ...SGD, weightDecay: 0.1 });
    await assertFails(() => decaying.fit({ x: filled([8, 4], 1), y }), "diverged", "mask");
  });

  withModel("a misshapen validation target is refused before the first step", distance, async (model) => {
    const [x, before] = [filled([8, 4], 1), await model.weights()];
    const misshapen = { x, y: filled([8, 2], 1) };
    for (const validation of [misshapen, () => [misshapen]]) {
      await assertFails(() => model.trainer(SGD).fit({ x, y }, { validation }), "shape");
      assertEqual(await model.weights(), before);
    }
  });
}
