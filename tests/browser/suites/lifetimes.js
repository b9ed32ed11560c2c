// Who owns what, and for how long. Needs `gc`, which Chromium has with --js-flags=--expose-gc.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { loadExpected } from "../support/expected.js";
import { f32, filled, sleep, using } from "../support/graphs.js";
import { convNet, convNetBatch, trainSteps } from "../support/networks.js";
import { tinyBert } from "../support/tiny-bert.js";

const ADAM = { loss: "crossEntropy", optimizer: "adam", lr: 0.01 };

async function collect(until = () => false, rounds = 5) {
  for (let round = 0; round < rounds && !until(); round++) {
    await globalThis.gc({ type: "major", execution: "async" });
    await sleep(10);
  }
}

export default function (test, { rlx, backend }) {
  const held = () => rlx.memory()[backend];
  const inSession = (name, body) => test(name, () => using(rlx.session({ backend }), body));

  inSession("a result survives the growth of wasm memory", async (session) => {
    const { y } = await session.compile(({ x }) => ({ y: x.mul(2) })).run({ x: f32([1, 2, 3]) });
    const [read, before] = [await session.variable(f32([4, 5])).read(), rlx.heapBytes()];
    await using(rlx.session({ backend: "cpu" }), async (other) => {
      other.variable(filled([2 ** 26], 1));
      await other.finish();
    });
    assert(rlx.heapBytes() > before, "memory did not grow");
    assertEqual(
      [y.data, read.data],
      [
        [2, 4, 6],
        [4, 5],
      ],
    );
    assertEqual([y.data.buffer.constructor.name, y.data.buffer.byteLength < 1024], ["ArrayBuffer", true]);
  });

  inSession("overlapping runs keep their order, their inputs and their own results", async (session) => {
    const total = session.variable(f32([0], []));
    const program = session.compile(({ x }, g) => (g.assign(total, total.add(x.max())), { y: x.add(total) }));
    const data = new Float32Array(2);
    const runs = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => {
      const length = 1 + (n % 2);
      return program.run({ x: { data: data.fill(n).subarray(0, length), shape: [length] } });
    });
    data.fill(NaN);
    const results = (await Promise.all(runs)).map(({ y }) => y.data);
    assertEqual(results, [[1, 1], [3], [6, 6], [10], [15, 15], [21], [28, 28], [36]]);
  });

  test("a pending read resolves after its owner is disposed", async () => {
    const [session, model, { x }] = [rlx.session({ backend }), convNet(rlx, { backend }), convNetBatch(0, "mse", 3000)];
    const [v, expected] = [session.variable(f32([1, 2])), [await model.predict(x), await model.save()]];
    const pending = [v.read(), session.compile(() => ({ y: v.neg() })).run(), model.predict(x), model.save()];
    session.dispose();
    model.dispose();
    assertEqual(await Promise.all(pending), [f32([1, 2]), { y: f32([-1, -2]) }, ...expected]);
  });

  test("disposing an owner disposes what it made, and twice is harmless", async () => {
    const before = held();
    const [session, model, { x, y }] = [rlx.session({ backend }), convNet(rlx, { backend }), convNetBatch(0)];
    const [v, program, trainer] = [session.variable(f32([1])), session.compile(() => ({ v })), model.trainer(ADAM)];
    await Promise.all([program.run(), trainer.step(x, y)]);
    assert(held() > before, "nothing is counted");
    session.dispose();
    model[Symbol.dispose]();
    for (const call of [
      () => v.read(),
      () => v.write(f32([2])),
      () => program.run(),
      () => session.variable(f32([1])),
      () => model.predict(x),
      () => model.weights(),
      () => trainer.step(x, y),
      () => trainer.fit({ x, y }),
    ]) {
      await assertFails(call, "disposed");
    }
    for (const resource of [session, model, v, program, trainer]) resource.dispose();
    assertEqual(held(), before);
  });

  inSession("a program that uses a disposed variable is refused", async (session) => {
    const v = session.variable(f32([1, 2]));
    const program = session.compile(() => ({ y: v.neg() }));
    await program.run();
    v.dispose();
    session.variable(f32([7, 8]));
    await assertFails(() => program.run(), "disposed");
    await assertFails(() => session.compile(() => ({ y: v.abs() })).run(), "disposed");
  });

  test("disposing a model during fit rejects it", async () => {
    const [before, model] = [held(), convNet(rlx, { backend })];
    const options = { epochs: 1e6, onProgress: () => model.dispose() };
    await assertFails(() => model.trainer(ADAM).fit(convNetBatch(0), options), "disposed");
    assertEqual(held(), before);
  });

  test("1,000 steps through 10 shapes leave memory flat", async () => {
    const before = held();
    await using(
      rlx.model((x, nn) => nn.linear("fc", x, 3), { input: [20], backend }),
      async (model) => {
        const trainer = model.trainer(ADAM);
        let settled;
        for (let step = 0; step < 1000; step++) {
          if (step === 10) settled = [held(), rlx.heapBytes()];
          const batch = 1 + (step % 10) * 3;
          await trainer.step(filled([batch, 20], 1), filled([batch], 2));
        }
        assertEqual([held(), rlx.heapBytes()], settled);
      },
    );
    assertEqual(held(), before);
  });

  inSession("the cache of compiled shapes is bounded", async (session) => {
    const program = session.compile(({ x }) => ({ y: x.softmax().sum(0) }));
    const after = async (from, to) => {
      for (let rows = from; rows < to; rows++) await program.run({ x: filled([1000 - rows, 16], 1) });
      return held();
    };
    const first = await after(0, 100);
    assert((await after(100, 300)) <= first, "smaller shapes still add memory");
  });

  test("load, run and dispose, three times", async () => {
    const [{ files }, before] = [tinyBert((await loadExpected("bert")).tiny.info), rlx.memory()];
    const peaks = [];
    for (let cycle = 0; cycle < 3; cycle++) {
      await using(await rlx.loadBert(files, { backend }), async (bert) => {
        await bert.embed(["the cat", "a b c d e f"]);
        peaks.push([held(), rlx.heapBytes()]);
      });
      assertEqual(rlx.memory(), before);
    }
    assertEqual(peaks.slice(1), [peaks[0], peaks[0]]);
  });

  test("a forgotten dispose is freed by garbage collection", async () => {
    const before = rlx.memory();
    await (async () => {
      await trainSteps(convNet(rlx, { backend }).trainer(ADAM), 0, 1);
      const session = rlx.session({ backend });
      const v = session.variable(filled([1000], 1));
      await session.compile(() => ({ y: v.sum() })).run();
      await rlx.loadBert(tinyBert((await loadExpected("bert")).tiny.info).files, { backend });
      assert(held() > before[backend], "nothing is counted");
    })();
    await collect(() => held() === before[backend], 100);
    assertEqual(rlx.memory(), before);
  });

  inSession("a forgotten variable is freed while its session lives", async (session) => {
    const before = held();
    await (() => session.variable(filled([100000], 1)).read())();
    await collect(() => held() < before + 100000, 100);
    assert(held() < before + 100000, `${held() - before} bytes are still held`);
  });

  test("a trainer, program or variable keeps its owner alive", async () => {
    const trainer = convNet(rlx, { backend }).trainer(ADAM);
    const variable = rlx.session({ backend }).variable(f32([1, 2]));
    const program = ((session) => {
      const weight = session.variable(f32([3]));
      return session.compile(() => ({ y: weight.neg() }));
    })(rlx.session({ backend }));
    await collect();
    assert((await trainSteps(trainer, 0, 1))[0] > 0, "no loss");
    assertEqual([await variable.read(), await program.run()], [f32([1, 2]), { y: f32([-3]) }]);
  });

  test("fifty models are alive at once", async () => {
    const models = Array.from({ length: 50 }, () => convNet(rlx, { backend }));
    const { x } = convNetBatch(0);
    models.forEach((model, i) => model.setWeights({ "fc.bias": f32([i, i, i]) }));
    const results = await Promise.all(models.map((model) => model.predict(x)));
    results.forEach(({ data }, i) =>
      assertNear(
        data,
        results[0].data.map((logit) => logit + i),
        1e-4,
        `model ${i}`,
      ),
    );
    for (const model of models) model.dispose();
  });

  inSession("a Value outside its trace or its session is a clear error", async (session) => {
    const inputs = { x: f32([1, 2]) };
    let leaked, graph;
    await session.compile(({ x }, g) => (([leaked, graph] = [x.exp(), g]), { x })).run(inputs);
    const run = (f) => session.compile(({ x }, g) => ({ y: f(x, g) })).run(inputs);
    const uses = [() => leaked.neg(), () => graph.arange(2), () => run((x) => x.add(leaked)), () => run(() => leaked)];
    for (const use of uses) await assertFails(use, "argument", "trace");
    await assertFails(() => session.variable(inputs.x).neg(), "argument");
    await using(rlx.session({ backend }), async (other) => {
      const foreign = other.variable(inputs.x);
      for (const f of [(x) => x.add(foreign), () => foreign.neg(), (x, g) => (g.assign(foreign, x), x)]) {
        await assertFails(() => run(f), "argument", "session");
      }
    });
    assertEqual((await run((x) => x.neg())).y.data, [-1, -2]);
  });
}
