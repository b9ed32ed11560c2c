// Sessions, programs and variables.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { f32, filled, i32, parseExplanation, runner, using } from "../support/graphs.js";
import { floats, integers } from "../support/seeded.js";

const ACTIVATIONS = {
  relu: (x) => Math.max(x, 0),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  tanh: Math.tanh,
  leakyRelu: (x) => (x > 0 ? x : 0.01 * x),
  elu: (x) => (x > 0 ? x : Math.expm1(x)),
  softmax: (x, row) => Math.exp(x) / row.reduce((sum, v) => sum + Math.exp(v), 0),
};

function moments(data) {
  const mean = data.reduce((sum, x) => sum + x, 0) / data.length;
  return [mean, data.reduce((sum, x) => sum + (x - mean) ** 2, 0) / data.length];
}

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const inSession = (name, body) => test(name, () => using(rlx.session({ backend }), body));

  for (const [name, reference] of Object.entries(ACTIVATIONS)) {
    inSession(`${name} in place`, async (session) => {
      const [rows, width] = [1031, 67];
      let { data } = floats(name, [rows, width], -3, 3);
      const v = session.variable({ data, shape: [rows, width] });
      const program = session.compile((_, g) => (g.assign(v, v[name]()), {}));
      const before = rlx.memory()[backend];
      for (let pass = 0; pass < 2; pass++) {
        await program.run();
        data = data.map((x, i, all) => reference(x, all.subarray(i - (i % width), i - (i % width) + width)));
        assertNear((await v.read()).data, data, 2e-5);
        if (backend === "webgl") continue; // A texture cannot be read while it is drawn to.
        assert(parseExplanation(program.explain()).scratch < data.byteLength / 4, program.explain());
        if (backend === "cpu") assert(rlx.memory().cpu - before < data.byteLength / 4, "a second buffer was made");
      }
    });
  }

  inSession("reads within a run see the old value", async (session) => {
    const [a, b] = [session.variable(f32([1, 2])), session.variable(f32([3, 4]))];
    const swap = session.compile((_, g) => {
      g.assign(a, b);
      g.assign(b, a);
      return { a, sum: a.mul(10).add(b) };
    });
    assertEqual(await swap.run(), { a: f32([1, 2]), sum: f32([13, 24]) });
    assertEqual([await a.read(), await b.read()], [f32([3, 4]), f32([1, 2])]);
    assertEqual((await swap.run()).sum, f32([31, 42]));
  });

  inSession("a variable may be assigned a view or a product of itself", async (session) => {
    const start = f32(integers("start", [40, 40], -3, 4).data, [40, 40]);
    const updates = [(v) => v.transpose(0, 1), (v) => v.flip(1).add(v), (v) => v.matmul(v), (v) => v.sub(v.sum(0))];
    for (const update of updates) {
      const v = session.variable(start);
      await session.compile((_, g) => (g.assign(v, update(v)), {})).run();
      assertEqual(await v.read(), (await run({ start }, ({ start }) => ({ y: update(start) }))).y, `${update}`);
    }
  });

  inSession("every program sees a variable's latest value", async (session) => {
    const w = session.variable(filled([8, 8], 1));
    const apply = session.compile(({ x }) => ({ y: x.matmul(w).max() }));
    const double = session.compile((_, g) => (g.assign(w, w.mul(2)), {}));
    const results = [];
    for (const change of [() => {}, () => double.run(), () => w.write(filled([8, 8], 5))]) {
      await change();
      for (const rows of [1, 9]) results.push((await apply.run({ x: filled([rows, 8], 1) })).y.data[0]);
    }
    assertEqual(results, [8, 8, 16, 16, 40, 40]);
  });

  inSession("a counter stays an exact integer", async (session) => {
    const count = session.variable(i32([16777216], []));
    const increment = session.compile((_, g) => (g.assign(count, count.add(1)), {}));
    for (let i = 0; i < 3; i++) increment.run();
    await session.finish();
    assertEqual(await count.read(), i32([16777219], []));
  });

  inSession("a function is traced once for each set of shapes", async (session) => {
    const traced = [];
    const program = session.compile(({ x }) => (traced.push([x.shape, x.dtype]), { y: x.sum() }));
    for (const x of [f32([1, 2]), f32([3, 4]), f32([1, 2, 3]), f32([5, 6]), i32([1, 2])]) {
      assertEqual((await program.run({ x })).y.data, [x.data.reduce((a, b) => a + b)]);
    }
    assertEqual(traced, [
      [[2], "f32"],
      [[3], "f32"],
      [[2], "i32"],
    ]);
  });

  test("an output may be an input, a constant, or another output", async () => {
    const results = await run({ x: f32([1, 2]), unused: f32([9]) }, ({ x }, g) => {
      const y = x.neg();
      return { x, c: g.constant(3), y, again: y };
    });
    assertEqual(results, { x: f32([1, 2]), c: f32([3], []), y: f32([-1, -2]), again: f32([-1, -2]) });
  });

  test("every kind of array is accepted", async () => {
    const through = async (data) => (await run({ x: { data, shape: [2] } }, ({ x }) => ({ x }))).x.data;
    for (const data of [[1, 200], Float64Array.of(1, 200), Float32Array.of(7, 1, 200).subarray(1)]) {
      assert((await through(data)) instanceof Float32Array, `${data.constructor.name} did not arrive as f32`);
      assertEqual(await through(data), [1, 200]);
    }
    for (const data of [Uint8Array.of(1, 200), Uint8ClampedArray.of(1, 200), BigInt64Array.of(1n, 200n)]) {
      assert((await through(data)) instanceof Int32Array, `${data.constructor.name} did not arrive as i32`);
      assertEqual(await through(data), [1, 200]);
    }
    await assertFails(() => through(BigInt64Array.of(1n, 2n ** 31n)), "argument");
    await assertFails(() => through([1, 2, 3]), ["argument", "shape"], "3");
  });

  test("whole floats serve as indices, and others do not", async () => {
    const take = (i) => run({ x: f32([10, 20, 30]), i }, ({ x, i }) => ({ y: x.take(i) }));
    assertEqual((await take({ data: [2, 0], shape: [2] })).y.data, [30, 10]);
    await assertFails(() => take(f32([0.5])), "argument");
  });

  inSession("random values are fresh on each run, and well spread", async (session) => {
    const shape = [200, 250];
    const program = session.compile((_, g) => ({ u: g.uniform(shape), v: g.uniform(shape), n: g.normal(shape) }));
    const [first, second] = [await program.run(), await program.run()];
    assertDiffers(first.u, first.v, "two draws in one run");
    assertDiffers(first.u, second.u, "two runs");
    assert(
      first.u.data.every((x) => x >= 0 && x < 1),
      "uniform left [0, 1)",
    );
    assertNear(moments(first.u.data), [1 / 2, 1 / 12], 0.006, "uniform's mean and variance");
    assertNear(moments(first.n.data), [0, 1], 0.03, "normal's mean and variance");
    assertNear(moments(first.u.data.map((x, i) => x - second.u.data[i]))[1], 1 / 6, 0.006, "independence of runs");
  });

  inSession("explain shows fusion", async (session) => {
    const inputs = { x: floats("x", [16, 32]), w: floats("w", [32, 32]), labels: integers("labels", [16], 0, 32) };
    const kinds = (f) => parseExplanation(session.compile((values) => ({ y: f(values) })).explain(inputs)).kinds;
    assertEqual(
      kinds(({ x }) => x.mul(2).add(1).tanh().sub(x)),
      ["map"],
    );
    assert(!kinds(({ x, w }) => x.matmul(w).add(x).relu()).includes("map"), "the epilogue was not fused");
    if (backend === "webgl") return; // A fragment shader cannot share a row's sums.
    for (const f of [({ x }) => x.softmax(), ({ x }) => x.layerNorm(), ({ x }) => x.rmsNorm()]) {
      assertEqual(kinds(f), ["row"], `${f}`);
    }
    assert(kinds(({ x, labels }) => x.crossEntropy(labels)).includes("row"), "cross-entropy has no row kernel");
  });

  inSession("a profile has a time for each kernel", async (session) => {
    const program = session.compile(({ x }) => ({ y: x.matmul(x).softmax() }));
    const inputs = { x: floats("x", [32, 32]) };
    const profile = await program.profile(inputs);
    assertEqual(profile.length, parseExplanation(program.explain(inputs)).kernels);
    assert(
      profile.every(({ kernel, ms }) => kernel.length > 0 && ms >= 0),
      JSON.stringify(profile),
    );
  });

  inSession("errors name the operation and shapes, and leave the session working", async (session) => {
    const v = session.variable(f32([1, 2, 3]));
    const inputs = { x: filled([8, 3, 4, 4], 1), w: filled([16, 4, 3, 3], 1) };
    const fails = (f, ...rest) => assertFails(() => session.compile((a, g) => ({ y: f(a, g) })).run(inputs), ...rest);
    await fails(({ x, w }) => x.conv2d(w), "shape", "conv2d", "[8, 3, 4, 4]", "[16, 4, 3, 3]");
    await fails(({ x, w }) => x.add(w), "shape", "add", "[8, 3, 4, 4]", "[16, 4, 3, 3]");
    await fails(({ x }) => x.matmul(v), "shape", "matmul", "[3]");
    await fails(({ x }) => x.reshape([5, -1]), "shape", "reshape");
    await fails(({ x }) => x.sum(4), ["argument", "shape"], "sum", "4");
    await fails(({ x }) => x.permute([0, 0, 1, 2]), ["argument", "shape"], "permute");
    await fails(({ x }) => x.maxPool2d(5), ["argument", "shape"], "maxPool2d");
    await fails(({ x }) => x.slice(0, 0, 4, 0), "argument", "step");
    await fails(({ x }, g) => g.grad(x, [x])[0], ["argument", "shape"], "scalar");
    await fails(({ x }, g) => (g.assign(v, x), x), "shape", "[3]");
    await fails(({ missing }) => missing, "argument");
    await assertFails(() => v.write(f32([1, 2])), "shape", "[3]");
    assertEqual((await session.compile(() => ({ y: v.sum() })).run()).y.data, [6]);
  });
}
