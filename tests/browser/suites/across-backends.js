// What must hold between backends. Needs all three.
import { assertEqual, assertNear } from "../support/assert.js";
import { assertAllMatch } from "../support/expected.js";
import { BACKENDS, using } from "../support/graphs.js";
import { convNet, trainSteps } from "../support/networks.js";

const OPTIMIZERS = [
  { optimizer: "adamw", lr: 0.01 },
  { optimizer: "sgd", lr: 0.02, momentum: 0.9 },
];

export default function (test, { rlx }) {
  BACKENDS.forEach((from, index) => {
    const to = BACKENDS[(index + 1) % BACKENDS.length];
    for (const options of OPTIMIZERS) {
      test(`a checkpoint of ${options.optimizer} with dropout moves from ${from} to ${to}`, () =>
        using(convNet(rlx, { backend: from, dropout: 0.3, seed: 1 }), (first) =>
          using(convNet(rlx, { backend: to, dropout: 0.3, seed: 2 }), async (second) => {
            const [a, b] = [first, second].map((model) => model.trainer({ loss: "crossEntropy", ...options }));
            await trainSteps(a, 0, 5);
            await b.load(await a.save());
            assertNear(await trainSteps(b, 5, 12), await trainSteps(a, 5, 12), 1e-4, "losses");
            assertAllMatch(await second.weights(), await first.weights(), { tolerance: 1e-3 });
          }),
        ));
    }
  });

  test("a seed gives the same random stream and the same weights everywhere", async () => {
    const draw = (backend) =>
      using(rlx.session({ backend, seed: 42 }), async (session) => {
        const program = session.compile((_, g) => ({ u: g.uniform([7, 143]), n: g.normal([1001]) }));
        return [await program.run(), await program.run()];
      });
    const start = (backend) => using(rlx.model("mnist-cnn", { backend, seed: 42 }), (model) => model.save());
    const expected = await draw("cpu");
    for (const backend of BACKENDS) {
      (await draw(backend)).forEach(({ u, n }, run) => {
        assertEqual(u, expected[run].u, `uniform on ${backend}`);
        assertNear(n.data, expected[run].n.data, 1e-4, `normal on ${backend}`);
      });
      assertEqual(await start(backend), await start("cpu"), `weights on ${backend}`);
    }
  });

  test("a named backend is the one used", async () => {
    for (const backend of BACKENDS) {
      assertEqual(rlx.isAvailable(backend), true, backend);
      await using(rlx.session({ backend }), (session) => assertEqual(session.backend, backend));
      await using(convNet(rlx, { backend }), (model) => assertEqual(model.backend, backend));
    }
  });

  test("auto keeps a tiny model on the CPU, and gives large work to the preferred backend", async () => {
    const hardware = BACKENDS.slice(1).find((backend) => !rlx.backendInfo(backend).software) ?? "cpu";
    assertEqual(rlx.preferredBackend(), hardware);
    await using(rlx.session(), (session) => assertEqual(session.backend, hardware));
    await using(rlx.model("resnet"), (model) => assertEqual(model.backend, hardware));
    const tiny = rlx.model((x, nn) => nn.linear("fc", x, 2), { input: [4] });
    await using(tiny, (model) => assertEqual(model.backend, "cpu"));
  });
}
