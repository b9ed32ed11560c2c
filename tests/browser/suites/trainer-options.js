// Schedules, and the options that a trainer refuses. training.js compares each option's effect with PyTorch.
import { assertEqual, assertFails } from "../support/assert.js";
import { f32, using } from "../support/graphs.js";
import { convNet, convNetBatch } from "../support/networks.js";

const SGD = { loss: "crossEntropy", optimizer: "sgd", lr: 0.05 };

export default function (test, { rlx, backend }) {
  // The gradient is -1, so the weight is the sum of the rates so far.
  const x = f32([1]);
  const withSum = (name, body) =>
    test(name, () =>
      using(
        rlx.model((x, nn) => x.mul(nn.param("w", [])), { input: [], backend }),
        (model) => {
          const trainerWith = (options) =>
            model.trainer({ loss: (output) => output.mean().neg(), optimizer: "sgd", ...options });
          return body(trainerWith, async () => (await model.weights()).w.data[0]);
        },
      ),
    );

  withSum("a schedule counts the updates of step and of fit, until a number replaces it", async (trainerWith, sum) => {
    const trainer = trainerWith({ lr: (updates) => 2 ** updates });
    assertEqual(trainer.lr, 1);
    await trainer.step(x);
    await trainer.fit({ x }, { epochs: 2 });
    assertEqual([trainer.lr, await sum()], [8, 1 + 2 + 4]);
    trainer.lr = 100;
    await trainer.fit({ x }, { epochs: 2 });
    assertEqual([trainer.lr, await sum()], [100, 207]);
  });

  withSum("a schedule goes on from a checkpoint's count of updates", async (trainerWith, sum) => {
    const options = { lr: (updates) => 2 ** updates, accumulate: 2 };
    const [first, second] = [trainerWith(options), trainerWith(options)];
    await first.fit({ x }, { epochs: 5 });
    await second.load(await first.save());
    assertEqual([second.lr, await sum()], [4, 1 + 2]);
    await second.fit({ x }, { epochs: 3 });
    assertEqual([second.lr, await sum()], [16, 1 + 2 + 4 + 8]);
  });

  withSum("a checkpoint can be saved when a schedule has run out", async (trainerWith) => {
    const trainer = trainerWith({ lr: (updates) => [4, 2][updates] });
    await trainer.fit({ x }, { epochs: 2 });
    assertEqual(rlx.readSafetensors(await trainer.save()).metadata["rlx.lr"], "2");
  });

  withSum("a schedule's bad rate is refused before it is used", async (trainerWith, sum) => {
    for (const rate of [NaN, -1, undefined]) {
      const before = await sum();
      const trainer = trainerWith({ lr: (updates) => (updates === 0 ? 1 : rate) });
      await assertFails(() => trainer.fit({ x }, { epochs: 3 }), "argument", "lr");
      assertEqual(await sum(), before + 1);
    }
  });

  test("options that do not fit are refused by name", () =>
    using(convNet(rlx, { backend }), async (model) => {
      const before = await model.save();
      const { x, y } = convNetBatch(0);
      const step = (options) => model.trainer({ ...SGD, ...options }).step(x, y);
      const refuses = (options, ...words) => assertFails(() => step(options), "argument", ...words);
      for (const accumulate of [0, 1.5, "2"]) await refuses({ accumulate }, "accumulate");
      for (const classWeights of [3, [1, NaN, 1], [1, -1, 1]]) await refuses({ classWeights }, "classWeights");
      await assertFails(() => step({ classWeights: [1, 2] }), ["argument", "shape"], "classWeights", "3");
      for (const labelSmoothing of [-0.1, 1.1]) await refuses({ labelSmoothing }, "labelSmoothing");
      for (const loss of ["mse", (output) => output.sum()]) {
        await refuses({ loss, classWeights: [1, 2, 3] }, "classWeights", "crossEntropy");
        await refuses({ loss, labelSmoothing: 0.1 }, "labelSmoothing", "crossEntropy");
      }
      await refuses({ optimizer: "rmsprop", alpha: -0.5 }, "alpha");
      await refuses({ optimizer: "rmsprop", centered: 1 }, "centered");
      await refuses({ optimizer: "rmsprop", momentum: 0.9, nesterov: true }, "nesterov");
      await refuses({ optimizer: "adam", centered: true }, "centered");
      assertEqual(await model.save(), before);
    }));
}
