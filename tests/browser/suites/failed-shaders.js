// A shader that the driver refuses fails its own program, and nothing else.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { f32, filled, using, usingAll } from "../support/graphs.js";
import { withShaders } from "../support/patched.js";

export default function (test, { rlx, backend }) {
  const spoil = (text) => (text.includes("atan_f") ? `${text} !` : text);
  const withSpoilt = (name, body) =>
    test(name, () =>
      withShaders(backend, spoil, () => usingAll([rlx.session({ backend }), rlx.session({ backend })], body)),
    );
  const assertRefused = (action) => assertFails(action, "unsupported", "could not compile");
  const x = f32([1, 2]);

  withSpoilt("other programs and variables go on, in this session and in others", async (session, other) => {
    const [mine, theirs] = [session.variable(x), other.variable(x)];
    const bad = session.compile(({ x }, g) => (g.assign(mine, x.neg()), { y: x.atan() }));
    const good = session.compile(({ x }) => ({ y: x.add(mine) }));
    const [, , { y }] = await Promise.all([
      assertRefused(() => bad.run({ x })),
      assertRefused(() => bad.run({ x })),
      good.run({ x }),
    ]);
    assertEqual(y.data, [2, 4]);
    await assertRefused(() => bad.run({ x }));
    await assertRefused(() => session.compile(({ x }) => ({ y: x.atan() })).run({ x: filled([6], 1) }));
    await session.finish();
    assertEqual([await mine.read(), await theirs.read()], [x, x]);
    assert(rlx.isAvailable(backend), rlx.backendInfo(backend).reason);
  });

  withSpoilt("a run with no outputs, and a profile, are refused too", async (session) => {
    const variable = session.variable(x);
    await assertRefused(() => session.compile((_, g) => (g.assign(variable, variable.atan().exp()), {})).run());
    await assertRefused(() => session.compile(({ x }) => ({ y: x.atan().tanh() })).profile({ x }));
    assertEqual(await variable.read(), x);
  });

  withSpoilt("a kept result is never passed off as a number", async (session) => {
    const uses = [
      (y) => y.read(),
      (y) => session.compile(({ y }) => ({ z: y.neg() })).run({ y }),
      (y) => session.compile(() => ({ z: y.neg() })).run(),
    ];
    for (const [at, use] of uses.entries()) {
      const program = session.compile(({ x }) => ({ y: x.atan()[["abs", "floor", "ceil"][at]]() }));
      await assertRefused(() => use(program.keep({ x }).y));
    }
  });

  withSpoilt("a step is refused, and the weights are as they were", async () => {
    for (const [forward, train] of [
      [(x, nn) => nn.linear("fc", x, 2).atan(), (trainer, x) => trainer.step(x, x)],
      [(x, nn) => nn.linear("fc", x, 2).atan().sigmoid(), (trainer, x) => trainer.fit({ x, y: x })],
    ]) {
      await using(rlx.model(forward, { input: [2], backend }), async (model) => {
        const before = await model.weights();
        const trainer = model.trainer({ loss: "mse", optimizer: "sgd", lr: 1 });
        await assertRefused(() => train(trainer, filled([3, 2], 1)));
        await assertFails(() => trainer.loss(), "argument", "no loss yet");
        assertEqual(await model.weights(), before);
      });
    }
  });

  withSpoilt("so is a prediction whose work on its weights cannot run", () => {
    const forward = (x, nn) => x.mul(nn.param("p", [2], "ones").atan().sqrt());
    return using(rlx.model(forward, { input: [2], backend }), async (model) => {
      await assertRefused(() => model.predict(filled([3, 2], 1)));
      await assertRefused(() => model.predict(filled([3, 2], 1)));
    });
  });
}
