// One model inside another's forward function, inside a loss, and inside a session's program.
import { assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch, assertMatches } from "../support/expected.js";
import { BACKENDS, f32, filled, mapValues, runner, using, usingAll } from "../support/graphs.js";
import { smallNet, smallNetData } from "../support/networks.js";

const MSE = { loss: "mse", optimizer: "sgd", lr: 0.1, weightDecay: 0.1 };

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const { x, y } = smallNetData("call", 6);
  const make = (forward, options) => rlx.model(forward, { input: [2], backend, seed: 2, ...options });
  const withInner = (name, body) => test(name, () => using(smallNet(rlx, { backend }), body));

  /** Three steps of `trained` must be those of one model that has both parts, with the inner one frozen. */
  async function assertTrainsAsOne(inner, trained, loss) {
    const whole = make((x, nn) => nn.linear("inner.fc", nn.batchNorm("inner.norm", nn.linear("fc", x, 2)), 1));
    await using(whole, async () => {
      const before = await inner.weights();
      const prefixed = Object.entries(before).map(([name, tensor]) => [`inner.${name}`, tensor]);
      whole.setWeights({ ...Object.fromEntries(prefixed), ...(await trained.weights()) });
      const trainers = [
        trained.trainer({ ...MSE, loss }),
        whole.trainer({ ...MSE, trainable: (name) => !name.startsWith("inner.") }),
      ];
      for (const trainer of trainers) await trainer.fit({ x, y }, { epochs: 3, shuffle: false });
      assertEqual(Object.keys(await trained.weights()).sort(), ["fc.bias", "fc.weight"]);
      assertAllMatch(await whole.weights(), await trained.weights());
      assertEqual(await inner.weights(), before, "the called model's weights");
    });
  }

  // Both models have a layer called "fc", which must not be mixed up.
  withInner("in a forward function, gradients pass through and only the caller learns", (inner) =>
    using(
      make((x, nn) => inner.call(nn.linear("fc", x, 2))),
      (outer) => assertTrainsAsOne(inner, outer, "mse"),
    ),
  );

  withInner("in a loss, gradients pass through and only the caller learns", (inner) =>
    using(
      make((x, nn) => nn.linear("fc", x, 2)),
      (outer) => assertTrainsAsOne(inner, outer, (output, target) => inner.call(output).mse(target)),
    ),
  );

  withInner("a caller sees later weights without another trace", async (inner) => {
    let traces = 0;
    const counted = (x) => {
      traces += 1;
      return inner.call(x);
    };
    await usingAll([make(counted), rlx.session({ backend })], async (outer, session) => {
      const program = session.compile(({ x }) => ({ y: outer.call(x) }));
      const assertFollows = async (label) => {
        const expected = await inner.predict(x);
        assertMatches(await outer.predict(x), expected, `the model ${label}`);
        assertMatches((await program.run({ x })).y, expected, `the program ${label}`);
      };
      await assertFollows("at first");
      const before = traces;
      inner.setWeights({ "fc.weight": f32([3, -2], [1, 2]) });
      await assertFollows("after setWeights");
      await inner.trainer(MSE).step(x, y);
      await assertFollows("after a step");
      assertEqual(traces, before, "traces");
    });
  });

  withInner("in training mode it uses the batch's statistics, and still keeps its own", async (inner) => {
    inner.setWeights({ "fc.weight": f32([1, 0], [1, 2]), "fc.bias": f32([0]) });
    const before = await inner.save();
    const x = f32([1, 0, 5, 0], [2, 2]);
    const modes = await run({ x }, ({ x }) => ({ usual: inner.call(x), training: inner.call(x, { training: true }) }));
    assertNear([...modes.usual.data, ...modes.training.data], [1, 5, -1, 1], 1e-4);
    await using(
      make((x, nn) => inner.call(nn.linear("fc", x, 2), { training: nn.training })),
      (outer) => outer.trainer(MSE).step(x, filled([2, 1], 0)),
    );
    assertEqual(await inner.save(), before);
  });

  test("dropout acts only in training mode, with a fresh mask for each call and each run", () =>
    usingAll([make((x, nn) => nn.dropout(x, 0.5)), rlx.session({ backend })], async (inner, session) => {
      const program = session.compile(({ x }) => ({
        usual: inner.call(x),
        first: inner.call(x, { training: true }),
        second: inner.call(x, { training: true }),
      }));
      const x = filled([50, 2], 1);
      const { usual, first, second } = await program.run({ x });
      assertEqual(usual, x);
      assertEqual([...new Set(first.data)].sort(), [0, 2]);
      assertDiffers(first, second, "two calls");
      assertDiffers((await program.run({ x })).first, first, "two runs");
    }));

  test("named inputs and outputs, at any length", async () => {
    const inputs = { a: { shape: ["length"] }, b: { shape: ["length"] } };
    const forward = ({ a, b }) => ({ sum: a.add(b), dot: a.mul(b).sum(1) });
    await using(rlx.model(forward, { inputs, backend }), async (inner) => {
      const results = await run({ x: f32([1, 2, 3], [1, 3]) }, ({ x }) => inner.call({ a: x, b: x.flip(1) }));
      assertEqual(
        mapValues(results, ({ data }) => data),
        { sum: [4, 4, 4], dot: [10] },
      );
    });
  });

  withInner("auto takes the called model's backend, and another backend is refused", async (inner) => {
    const forward = (x) => inner.call(x);
    await using(make(forward, { backend: "auto" }), async (outer) => {
      assertEqual(outer.backend, backend);
      assertMatches(await outer.predict(x), await inner.predict(x), "the result");
    });
    const other = BACKENDS.find((name) => name !== backend);
    await assertFails(() => make(forward, { backend: other }), "argument", backend, other);
    const elsewhere = runner(rlx, { backend: other });
    await assertFails(() => elsewhere({ x }, ({ x }) => ({ y: forward(x) })), "argument", backend, other);
  });

  withInner("it takes Values, within a trace", async (inner) => {
    await assertFails(() => inner.call(x), "argument");
    await assertFails(() => run({}, () => ({ y: inner.call(x) })), "argument");
    await assertFails(() => run({ x }, ({ x }) => ({ y: inner.call(x, { training: 1 }) })), "argument", "training");
  });

  test("once it is disposed its callers fail, compiled or not, and its memory is free", async () => {
    const before = rlx.memory()[backend];
    const inner = smallNet(rlx, { backend });
    const outer = make((x, nn) => inner.call(nn.linear("fc", x, 2)));
    await usingAll([outer, rlx.session({ backend })], async (_, session) => {
      const trainer = outer.trainer(MSE);
      const program = session.compile(({ x }) => ({ y: inner.call(x) }));
      const uses = [() => outer.predict(x), () => trainer.step(x, y), () => program.run({ x })];
      for (const use of uses) await use();
      inner.dispose();
      for (const use of [...uses, () => outer.predict(filled([1, 2], 0))]) await assertFails(use, "disposed");
    });
    assertEqual(rlx.memory()[backend], before, "memory");
  });
}
