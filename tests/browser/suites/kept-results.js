// `program.keep`, and Variables in place of tensors.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { assertAllMatch, assertMatches } from "../support/expected.js";
import { BACKENDS, f32, filled, i32, using, usingAll } from "../support/graphs.js";
import { smallNet, smallNetData } from "../support/networks.js";

const MSE = { loss: "mse", optimizer: "sgd", lr: 0.1 };

export default function (test, { rlx, backend }) {
  const withSession = (name, body) => test(name, () => using(rlx.session({ backend }), body));
  const withTwins = (name, body) =>
    test(name, () =>
      usingAll([rlx.session({ backend }), smallNet(rlx, { backend }), smallNet(rlx, { backend })], body),
    );

  withSession("keep gives at once what run gives, and later runs leave it alone", async (session) => {
    const program = session.compile(({ x }) => ({
      x,
      turned: x.transpose(0, 1),
      best: x.argmax(),
      none: x.slice(0, 2),
    }));
    const x = f32([1, 9, 3, 4], [2, 2]);
    const kept = program.keep({ x });
    program.keep({ x: filled([2, 2], 0) });
    const expected = await program.run({ x });
    await program.run({ x: filled([2, 2], 7) });
    assertEqual(Object.keys(kept), Object.keys(expected));
    assertEqual([kept.best.dtype, kept.turned.dtype, kept.none.shape], ["i32", "f32", [0, 2]]);
    for (const [name, variable] of Object.entries(kept)) assertEqual(await variable.read(), expected[name], name);
  });

  withSession("a result feeds the next run, with one trace and no growth in memory", async (session) => {
    let traces = 0;
    const advance = session.compile(({ a, b }) => {
      traces += 1;
      return { a: b, b: a.add(b) };
    });
    let pair = advance.keep({ a: i32([1]), b: i32([0]) });
    const repeat = async (count) => {
      for (let i = 0; i < count; i++) {
        const next = advance.keep(pair);
        for (const variable of Object.values(pair)) variable.dispose();
        pair = next;
      }
      await session.finish();
      return [traces, rlx.memory()[backend]];
    };
    const early = await repeat(5);
    assertEqual(await repeat(40), early, "traces and memory");
    assert(traces <= 2, `${traces} traces`);
    assertEqual(await pair.a.read(), i32([1134903170]), "the 45th Fibonacci number");
  });

  withSession("a kept result is a Variable of its own", async (session) => {
    const count = session.variable(f32([1]));
    const program = session.compile((_, g) => {
      g.assign(count, count.add(1));
      return { count };
    });
    const first = program.keep().count;
    const second = program.keep().count;
    program.dispose();
    assertEqual([await first.read(), await second.read(), await count.read()], [f32([1]), f32([2]), f32([3])]);
    first.write(f32([10]));
    assertEqual(await session.compile(() => ({ sum: first.add(second) })).run(), { sum: f32([12]) });
    session.dispose();
    await assertFails(() => second.read(), "disposed");
  });

  withSession("a Variable is taken at the call, from any session on the backend", (session) =>
    using(rlx.session({ backend }), async (other) => {
      const program = session.compile(({ x, y }) => ({ sum: x.add(y) }));
      const x = other.variable(f32([1, 2]));
      const runs = [program.run({ x, y: f32([10, 10]) })];
      x.write(f32([3, 4]));
      runs.push(program.run({ x, y: x }));
      x.dispose();
      assertEqual(await Promise.all(runs), [{ sum: f32([11, 12]) }, { sum: f32([6, 8]) }]);
      await assertFails(() => program.run({ x, y: x }), "disposed");
    }),
  );

  withTwins("predict and step take Variables", async (session, model, twin) => {
    const { x, y } = smallNetData("kept", 6);
    await model.trainer(MSE).step(session.variable(x), session.variable(y));
    await twin.trainer(MSE).step(x, y);
    assertAllMatch(await model.weights(), await twin.weights());
    for (const batch of [x, smallNetData("many", 2501).x]) {
      assertMatches(await model.predict(session.variable(batch)), await twin.predict(batch), "the prediction");
    }
  });

  withTwins("a generator may yield Variables, and dispose each when it is resumed", async (session, model, twin) => {
    const batches = [0, 1, 2].map((key) => smallNetData(key, 6));
    const copy = session.compile((inputs) => inputs);
    function* onDevice() {
      for (const batch of batches) {
        const { x, y } = copy.keep(batch);
        yield { x, y };
        x.dispose();
        y.dispose();
      }
    }
    const losses = async (trained, source) => {
      const history = await trained.trainer(MSE).fit(source, { epochs: 2, validation: source });
      return f32(history.flatMap(({ loss, validation }) => [loss, validation.loss]));
    };
    assertMatches(await losses(model, onDevice), await losses(twin, () => batches), "the losses");
    assertAllMatch(await model.weights(), await twin.weights());
  });

  withTwins("a Variable that does not fit is refused, and changes nothing", async (session, model, twin) => {
    const { x, y } = smallNetData("kept", 6);
    const trainer = model.trainer(MSE);
    await assertFails(() => trainer.step(session.variable(filled([6, 3], 0)), y), "shape", "[6, 3]");
    await assertFails(() => trainer.fit({ x: session.variable(x), y }), "argument", "Variable");
    await assertFails(() => trainer.evaluate({ x, y: session.variable(y) }), "argument", "Variable");
    await using(rlx.session({ backend: BACKENDS.find((name) => name !== backend) }), async (elsewhere) => {
      const foreign = elsewhere.variable(x);
      const program = session.compile((inputs) => inputs);
      const uses = [() => program.keep({ foreign }), () => model.predict(foreign), () => trainer.step(foreign, y)];
      for (const use of uses) await assertFails(use, "argument", elsewhere.backend);
    });
    assertEqual(await model.weights(), await twin.weights());
  });
}
