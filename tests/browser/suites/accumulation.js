// `accumulate`, and checkpoints that are saved between two updates.
import { assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch, fetchBytes } from "../support/expected.js";
import { f32, using, usingAll } from "../support/graphs.js";
import { convNet, trainSteps } from "../support/networks.js";

const ADAMW = { loss: "crossEntropy", optimizer: "adamw", lr: 0.01, accumulate: 3 };

export default function (test, { rlx, backend }) {
  const versionOf = (file) => rlx.readSafetensors(file).metadata["rlx.checkpoint"];
  const withTwoNets = (name, body) =>
    test(name, () =>
      usingAll(
        [1, 2].map((seed) => convNet(rlx, { backend, dropout: 0.3, seed })),
        body,
      ),
    );

  test("steps count across calls and epochs, and each update is their mean", () =>
    using(
      rlx.model((x, nn) => x.mul(nn.param("w", [])), { input: [], backend }),
      async (model) => {
        // A step's gradient is minus its input.
        const loss = (output) => output.mean().neg();
        const trainer = model.trainer({ loss, optimizer: "sgd", lr: 1, accumulate: 4 });
        const weight = async () => (await model.weights()).w.data[0];
        await trainer.step(f32([4]));
        await trainer.fit({ x: f32([8, 16]) }, { batchSize: 1 });
        assertEqual(await weight(), 0, "after three steps");
        await trainer.evaluate({ x: f32([1000]) });
        await trainer.step(f32([30, 34]));
        assertEqual(await weight(), (4 + 8 + 16 + 32) / 4, "after four");
        await trainer.fit({ x: f32([100, 200, 300]) }, { epochs: 2, batchSize: 1, shuffle: false });
        assertEqual(await weight(), 15 + (100 + 200 + 300 + 100) / 4, "after ten");
      },
    ));

  withTwoNets("a checkpoint resumes exactly, between updates or at one", async (first, second) => {
    const [unbroken, resumed] = [first.trainer(ADAMW), second.trainer(ADAMW)];
    // Gradients from before the load must not reach the next update.
    await trainSteps(resumed, 20, 21);
    let step = 0;
    for (const [saved, version] of [
      [4, "2"],
      [9, "1"],
    ]) {
      await trainSteps(unbroken, step, saved);
      const file = await unbroken.save();
      assertEqual(versionOf(file), version, `the version after ${saved} steps`);
      await resumed.load(file);
      step = saved + 4;
      assertEqual(await trainSteps(resumed, saved, step), await trainSteps(unbroken, saved, step), "losses");
      assertEqual(await resumed.save(), await unbroken.save(), "the next checkpoint");
    }
  });

  withTwoNets("a checkpoint of version 2 opens whole, and goes on as the run that saved it", async (first, second) => {
    const [unbroken, resumed] = [first.trainer(ADAMW), second.trainer({ ...ADAMW, lr: 1 })];
    const file = await fetchBytes("checkpoint-v2.safetensors");
    assertEqual(versionOf(file), "2");
    await resumed.load(file);
    assertEqual(await resumed.save(), file);
    await trainSteps(unbroken, 0, 5);
    assertNear(await trainSteps(resumed, 5, 10), await trainSteps(unbroken, 5, 10), 1e-4, "losses");
    assertAllMatch(await second.weights(), await first.weights(), { tolerance: 1e-3 });
  });

  withTwoNets(
    "a model reads its weights from one, and a trainer that cannot go on refuses it",
    async (first, second) => {
      const trainer = first.trainer(ADAMW);
      await trainSteps(trainer, 0, 2);
      const file = await trainer.save();
      const plain = second.trainer({ ...ADAMW, accumulate: 1 });
      const before = await plain.save();
      await assertFails(() => plain.load(file), "format", "accumulat");
      assertEqual(await plain.save(), before);
      await second.load(file);
      assertEqual(await second.save(), await first.save());
    },
  );
}
