// `patience`. The validation targets are moved from epoch to epoch, which scripts the validation loss.
import { assert, assertDiffers, assertEqual, failureOf } from "../support/assert.js";
import { filled, using } from "../support/graphs.js";
import { smallNet, smallNetData } from "../support/networks.js";

export default function (test, { rlx, backend }) {
  const data = smallNetData("data", 6);

  /** `body` gets a `fit` whose validation losses rank as `levels` do, and the weights at the end of each epoch. */
  const withScript = (name, levels, body) =>
    test(name, () =>
      using(smallNet(rlx, { backend }), (model) => {
        const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr: 0.01 });
        const validation = (epoch) => [{ x: data.x, y: filled([6, 1], 100 * levels[epoch - 1]) }];
        const snapshots = [];
        const fit = ({ onEpoch, ...options }) =>
          trainer.fit(data, {
            epochs: levels.length,
            validation,
            async onEpoch(result) {
              snapshots[result.epoch] = await model.weights();
              onEpoch?.(result);
            },
            ...options,
          });
        return body({ fit, snapshots, model, trainer, validation });
      }),
    );

  withScript("it stops, and restores the best weights and statistics", [5, 3, 4, 2, 6, 2.5, 1], async (run) => {
    const history = await run.fit({ patience: 2 });
    assertEqual(history.length, 6, "epochs");
    assertEqual(await run.model.weights(), run.snapshots[4]);
    assertDiffers(run.snapshots[4]["norm.running_mean"], run.snapshots[6]["norm.running_mean"], "the statistics");
    assertEqual(await run.trainer.evaluate(() => run.validation(4)), history[3].validation);
  });

  withScript("the best weights are restored when the epochs run out too", [3, 1, 2], async (run) => {
    assertEqual((await run.fit({ patience: 5 })).length, 3, "epochs");
    assertEqual(await run.model.weights(), run.snapshots[2]);
  });

  withScript("without patience the last weights stay", [1, 2, 3], async (run) => {
    assertEqual((await run.fit({})).length, 3, "epochs");
    assertEqual(await run.model.weights(), run.snapshots[3]);
  });

  withScript("an abort keeps the weights so far", [1, 2, 3, 4], async (run) => {
    const controller = new AbortController();
    const onEpoch = ({ epoch }) => epoch === 2 && controller.abort();
    const error = await failureOf(() => run.fit({ patience: 3, signal: controller.signal, onEpoch }));
    assert(error === controller.signal.reason, `not the signal's reason: ${error}`);
    assertEqual(await run.model.weights(), run.snapshots[2]);
  });

  test("an equal loss is no better, and the copy of the weights is freed", () =>
    using(
      rlx.model((x, nn) => nn.linear("fc", x, 1), { input: [2], backend }),
      async (model) => {
        const trainer = model.trainer({ loss: "mse", optimizer: "sgd", lr: 0 });
        const fit = () => trainer.fit(data, { epochs: 10, validation: data, patience: 2 });
        assertEqual((await fit()).length, 3, "epochs");
        const before = rlx.memory()[backend];
        await fit();
        assertEqual(rlx.memory()[backend], before, "memory");
      },
    ));
}
