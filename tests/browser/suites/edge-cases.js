// Inputs on which numerical libraries commonly go wrong.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { f32, filled, i32, runner, using } from "../support/graphs.js";
import { floats } from "../support/seeded.js";

function assertAll({ data }, length, value) {
  assertEqual(data.length, length, "length");
  const index = data.findIndex((x) => !(Math.abs(x - value) <= 1e-6));
  assert(index < 0, `value ${index} is ${data[index]}, not ${value}`);
}

export default function (test, { rlx, backend, RlxError }) {
  const run = runner(rlx, { backend });
  const one = async (x, f) => (await run({ x }, ({ x }, g) => ({ y: f(x, g) }))).y;
  const gradient = (x, f) => one(x, (x, g) => g.grad(f(x, g).sum(), [x])[0]);

  test("overflow inside a built-in", async () => {
    assertNear((await one(f32([-1000, 44, 45, 1000]), (x) => x.tanh())).data, [-1, 1, 1, 1], 1e-6);
    assertNear((await one(f32([-14, 12, 50]), (x) => x.gelu("tanh"))).data, [0, 12, 50], 1e-5);
  });

  test("several transposed operands, larger than a tile", async () => {
    const layouts = [
      [
        [1, 1029, 131],
        [0, 2, 1],
      ],
      [
        [2, 130, 261],
        [0, 2, 1],
      ],
      [
        [3, 5, 2050],
        [0, 2, 1],
      ],
      [
        [37, 61, 9],
        [2, 1, 0],
      ],
    ];
    for (const [shape, order] of layouts) {
      const turned = order.map((axis) => shape[axis]);
      const inputs = { a: floats("a", shape), b: floats("b", shape), c: floats("c", turned) };
      const { y } = await run(inputs, ({ a, b, c }) => ({ y: a.permute(order).mul(c).sub(b.flip(1).permute(order)) }));
      const expected = inputs.c.data.map((c, at) => {
        const digits = [Math.floor(at / turned[2] / turned[1]), Math.floor(at / turned[2]) % turned[1], at % turned[2]];
        const [i, j, k] = [0, 1, 2].map((axis) => digits[order.indexOf(axis)]);
        const read = ({ data }, row) => data[(i * shape[1] + row) * shape[2] + k];
        return read(inputs.a, j) * c - read(inputs.b, shape[1] - 1 - j);
      });
      assertNear(y.data, expected, 1e-6);
    }
  });

  test("a negative base", async () => {
    const { y } = await run({ a: f32([-2, -2, -2, 0]), b: f32([2, 3, 0, 0]) }, ({ a, b }) => ({ y: a.pow(b) }));
    assertNear(y.data, [4, -8, 1, 1], 1e-5);
    assertNear((await gradient(f32([-3]), (x) => x.pow(2))).data, [-6], 1e-5);
  });

  test("extreme logits", async () => {
    assertNear((await one(f32([1000, 0, -1000]), (x) => x.softmax())).data, [1, 0, 0], 1e-6);
    assertNear((await gradient(f32([1000, 0, -1000]), (x) => x.softmax().square())).data, [0, 0, 0], 1e-6);
  });

  test("a query with every key masked", async () => {
    for (const mask of [i32([0, 0, 0, 1, 0, 1], [2, 3]), f32([-Infinity, -Infinity, -Infinity, 0, 0, 0], [2, 3])]) {
      const inputs = { q: floats("q", [2, 4]), k: floats("k", [3, 4]), v: floats("v", [3, 2]), mask };
      const { y, ...gradients } = await run(inputs, ({ q, k, v, mask }, g) => {
        const y = q.attention(k, v, { mask });
        const [dq, dk, dv] = g.grad(y.sum(), [q, k, v]);
        return { y, dq, dk, dv };
      });
      assertEqual(y.data.slice(0, 2), [0, 0]);
      for (const [name, { data }] of Object.entries(gradients)) assert(data.every(Number.isFinite), `${name}: ${data}`);
    }
  });

  test("cancellation", async () => {
    assertAll(await one(filled([256], 1234), (x) => x.layerNorm()), 256, 0);
  });

  test("long sums", async () => {
    assertNear((await one(filled([1e7], 0.1), (x) => x.sum())).data, [1e6], 10);
    assertNear((await one(filled([5e5, 4], 0.1), (x) => x.sum(0))).data, [5e4, 5e4, 5e4, 5e4], 0.5);
    assertNear((await one(filled([1e6], 0.1), (x) => x.matmul(x))).data, [1e4], 0.1);
  });

  test("integers do not pass through floats", async () => {
    const x = i32([16777217, 2147483647]);
    for (const f of [(x) => x.slice(0, 0, 2), (x, g) => x.take(g.arange(2)), (x) => x.add(0)]) {
      const y = await one(x, f);
      assert(y.data instanceof Int32Array, `${f} gave floats`);
      assertEqual(y, x, `${f}`);
    }
  });

  test("NaN is not optimised away", async () => {
    assertEqual((await one(f32([NaN, Infinity, 1]), (x) => x.isNan())).data, [1, 0, 0]);
  });

  test("a stride that leaves a remainder", async () => {
    const inputs = { x: f32([1, 2, 3, 4, 5, 6], [1, 1, 6]), w: f32([1, 2, 3], [1, 1, 3]) };
    const { y, dx, dw } = await run(inputs, ({ x, w }, g) => {
      const y = x.conv1d(w, { stride: 2 });
      const [dx, dw] = g.grad(y.sum(), [x, w]);
      return { y, dx, dw };
    });
    assertEqual(
      [y.data, dx.data, dw.data],
      [
        [14, 26],
        [1, 2, 4, 2, 3, 0],
        [4, 6, 8],
      ],
    );
  });

  test("ties in max-pooling", async () => {
    assertEqual((await gradient(f32([0, 5, 5, 5], [1, 1, 2, 2]), (x) => x.maxPool2d(2))).data, [0, 1, 0, 0]);
  });

  test("repeated indices", async () => {
    assertEqual((await gradient(f32([4, 5, 6]), (x, g) => x.take(g.constant(i32([2, 0, 2]))))).data, [1, 0, 2]);
  });

  test("indices out of range", async () => {
    const x = f32([10, 20, 30]);
    const take = async (i, f = (i) => i) => (await run({ x, i }, ({ x, i }) => ({ y: x.take(f(i)) }))).y;
    assertEqual((await take(i32([-1]))).data, [30]);
    await assertFails(() => take(i32([5])), "argument", "5");
    await assertFails(() => take(i32([-4])), "argument", "-4");
    await assertFails(() => one(x, (x, g) => x.take(g.constant(i32([5])))), "argument", "5");
    // Computed indices cannot be checked without a read, so they are clamped.
    assertEqual((await take(i32([1, -1]), (i) => i.mul(50))).data, [30, 10]);
    const inputs = { logits: filled([1, 10], 0), labels: i32([10]) };
    const trace = ({ logits, labels }) => ({ y: logits.crossEntropy(labels) });
    await assertFails(() => run(inputs, trace), "argument", "10");
  });

  test("the caller's indices are checked through slices and casts, and only those that are used", async () => {
    const pick = (rows) =>
      one(f32(rows, [2, 3]), (x, g) => g.arange(3).take(x.slice(1, 2, 0, -1).slice(1, 1).cast("i32")));
    assertEqual((await pick([70.5, 2.5, 9, -40, 1, 9])).data, [2, 1]);
    await assertFails(() => pick([0, 0, 0, 0, 50, 0]), "argument", "50");
  });

  test("NaN passes through every function, and loses every comparison", async () => {
    const x = f32([0.5, NaN, 0.25, 2], [1, 1, 2, 2]);
    const lanewise =
      `neg abs floor ceil round exp log sqrt rsqrt square sin cos erf relu leakyRelu elu sigmoid tanh gelu
      silu softplus`.split(/\s+/);
    const cases = {
      ...Object.fromEntries(lanewise.map((name) => [name, (x) => x[name]()])),
      clamp: (x) => x.clamp(0, 1),
      "tanh-form gelu": (x) => x.gelu("tanh"),
      binaryCrossEntropy: (x, g) => g.grad(x.binaryCrossEntropy(x.isNan()), [x])[0],
    };
    for (const name of ["maximum", "minimum", "pow"]) {
      cases[`x.${name}(1.5)`] = (x) => x[name](1.5);
      cases[`1.5.${name}(x)`] = (x, g) => g.constant(1.5)[name](x);
    }
    for (const [name, f] of Object.entries(cases)) {
      assertEqual([...(await one(x, f)).data].map(Number.isNaN), [false, true, false, false], name);
    }
    for (const [name, ...args] of [["max"], ["min"], ["logsumexp"], ["softmax", 2], ["max", 2], ["maxPool2d", 2]]) {
      assert(Number.isNaN((await one(x, (x) => x[name](...args))).data.at(-1)), name);
    }
    for (const name of ["eq", "lt", "le", "gt", "ge"]) assertEqual((await one(x, (x) => x[name](1))).data[1], 0, name);
  });

  test("an operation that changes nothing still has a gradient of its own", async () => {
    const gradient = await one(f32([1, 2], [1, 2]), (x, g) => {
      const y = x.slice(0, 0, 1);
      return g.grad(y.sum().add(x.mul(10).sum()), [y])[0];
    });
    assertEqual(gradient.data, [1, 1]);
  });

  test("pooling in ceil mode", async () => {
    const y = await one(f32([1, 2, 3, 4, 5], [1, 1, 1, 5]), (x) => x.maxPool2d([1, 2], { ceilMode: true }));
    assertEqual(y, { data: [2, 4, 5], shape: [1, 1, 1, 3] });
  });

  test("running statistics", () =>
    using(
      rlx.model((x, nn) => nn.batchNorm("bn", x), { input: [1], backend }),
      async (model) => {
        const trainer = model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.1 });
        await trainer.step(f32([1, 2, 3, 4], [4, 1]), filled([4, 1], 0));
        const weights = await model.weights();
        assertNear(weights["bn.running_mean"].data, [0.25], 1e-6);
        assertNear(weights["bn.running_var"].data, [1.066667], 1e-6);
      },
    ));

  test("over 65,535 workgroups", async () => {
    assertAll(await one(filled([16777217], 0), (x) => x.add(1)), 16777217, 1);
    assertAll(await one(filled([70000, 2], 0), (x) => x.softmax()), 140000, 0.5);
  });

  test("past a buffer or texture limit", async () => {
    const y = await one(filled([33554433], 0), (x) => x.exp()).catch((error) => error);
    if (!(y instanceof Error)) return assertAll(y, 33554433, 1);
    assert(y instanceof RlxError && y.code === "limit" && /\d{4}/.test(y.message), `${y.code}: ${y.message}`);
    assertAll(await one(filled([3], 0), (x) => x.exp()), 3, 1);
    return y.message;
  });

  test("too many bindings", async () => {
    const inputs = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`x${i}`, filled([5], i + 1)]));
    const { y } = await run(inputs, (values) => ({ y: Object.values(values).reduce((a, b) => a.add(b)) }));
    assertAll(y, 5, 210);
  });

  test("empty tensors", async () => {
    const [a, b, c, d, e] = [[3, 0], [3, 1], [0], [2, 0], [0, 3]].map((shape) => filled(shape, 1));
    const inputs = { a, b, c, d, e };
    assertEqual(await run(inputs, ({ a, b, c, d, e }) => ({ add: a.add(b), sum: c.sum(), matmul: d.matmul(e) })), {
      add: f32([], [3, 0]),
      sum: f32([0], []),
      matmul: filled([2, 3], 0),
    });
  });
}
