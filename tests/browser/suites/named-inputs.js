// Models with several inputs, outputs and targets, and with axes whose size varies.
import { assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch } from "../support/expected.js";
import { f32, filled, i32, rows, using, usingAll } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { floats } from "../support/seeded.js";

const counting = (count, change = (i) => i) => Array.from({ length: count }, (_, i) => change(i));

export default function (test, { rlx, backend }) {
  let traces = 0;
  /** Looks each token up in [1, 2, 3], scales it, and sums over the length. */
  function lookUp() {
    const forward = ({ tokens, scales, offset }, nn) => {
      traces += 1;
      const terms = nn.param("table", [3]).take(tokens).mul(scales);
      return { terms, total: terms.sum(1).add(offset), best: terms.argmax(1) };
    };
    const inputs = {
      tokens: { shape: ["length"], dtype: "i32" },
      scales: { shape: ["length"] },
      offset: { shape: [] },
    };
    const model = rlx.model(forward, { inputs, backend });
    model.setWeights({ table: f32([1, 2, 3]) });
    return model;
  }
  const short = { tokens: i32([0, 2, 1, 1], [2, 2]), scales: f32([1, 2, 4, 3], [2, 2]), offset: f32([10, 20]) };
  const long = { offset: f32([0]), scales: f32([1, 9, 1], [1, 3]), tokens: i32([2, 0, 1], [1, 3]) };

  test("inputs and outputs go by name, at any length, with one trace for each shape", () =>
    using(lookUp(), async (model) => {
      const expected = { terms: f32([1, 6, 8, 6], [2, 2]), total: f32([17, 34]), best: i32([1, 0]) };
      assertEqual(await model.predict(short), expected);
      assertEqual(await model.predict(long), { terms: f32([3, 9, 2], [1, 3]), total: f32([14]), best: i32([1]) });
      const before = traces;
      const { tokens, scales, offset } = short;
      assertEqual(await model.predict({ offset, scales, tokens: { data: [...tokens.data], shape: [2, 2] } }), expected);
      assertEqual(traces, before, "traces");
    }));

  test("a loss gets the outputs, the targets and the inputs by name", () =>
    using(lookUp(), async (model) => {
      const loss = (output, target, _, inputs) =>
        output.total.mul(target.factor).sum().add(output.terms.mul(target.each).sum()).add(inputs.offset.sum());
      const y = { factor: f32([1, -1]), each: f32([0, 1, 1, 0], [2, 2]) };
      const step = await gradientsOfStep(model, loss, short, y);
      assertEqual(step, { loss: 17 - 34 + (6 + 8) + 30, gradients: { "gradient of table": f32([1, -7 + 4, 2 + 2]) } });
    }));

  test("one trainer takes batches of any length, with no target", () =>
    using(lookUp(), async (model) => {
      const loss = (output, target) => {
        assertEqual(target, undefined, "the target");
        return output.total.sum();
      };
      const trainer = model.trainer({ loss, optimizer: "sgd", lr: 1 });
      await trainer.step(short);
      await trainer.step(long);
      assertEqual((await model.weights()).table, f32([1 - 1 - 9, 2 - 7 - 1, 3 - 2 - 1]));
      assertEqual(await trainer.evaluate({ x: long }), { loss: 0 - 81 - 6 });
    }));

  test("shuffling keeps each example's inputs and targets together", async () => {
    const count = 23;
    const x = { id: i32(counting(count)), pair: f32(counting(2 * count), [count, 2]) };
    const y = { first: f32(counting(count, (i) => 100 * i)), second: i32(counting(count, (i) => 1000 * i)) };
    const forward = ({ id, pair }, nn) => nn.param("w", [count]).take(id).unsqueeze(1).mul(pair.add(1));
    const inputs = { id: { shape: [], dtype: "i32" }, pair: { shape: [2] } };
    await using(rlx.model(forward, { inputs, backend }), async (model) => {
      // Each example owns one weight, which its step sets from everything that came with it.
      const loss = (output, { first, second }) => output.sum(1).mul(first.add(second)).sum().neg();
      await model.trainer({ loss, optimizer: "sgd", lr: 1 }).fit({ x, y }, { batchSize: 16 });
      assertEqual((await model.weights()).w, f32(counting(count, (i) => (4 * i + 3) * 1100 * i)));
    });
  });

  test("a model of one input may name its axes and give several outputs", () =>
    using(
      rlx.model((x, nn) => ({ x, pooled: nn.conv2d("conv", x, 2, 3).mean([2, 3]) }), {
        input: [1, "height", "width"],
        backend,
      }),
      async (model) => {
        model.setWeights({ "conv.weight": filled([2, 1, 3, 3], 1), "conv.bias": f32([0, 1]) });
        for (const x of [filled([1, 1, 3, 5], 2), filled([1, 1, 9, 4], 2)]) {
          assertAllMatch(await model.predict(x), { x, pooled: f32([18, 19], [1, 2]) });
        }
      },
    ));

  test("a model with one named input takes a bare tensor too", () =>
    using(
      rlx.model(({ pixels }, nn) => pixels.add(nn.param("shift", [2], "ones")), {
        inputs: { pixels: { shape: [2] } },
        backend,
      }),
      async (model) => {
        const pixels = f32([1, 2], [1, 2]);
        assertEqual(await model.predict(pixels), f32([2, 3], [1, 2]));
        await model.trainer({ loss: "mse", optimizer: "sgd", lr: 1 }).step(pixels, pixels);
        assertEqual(await model.predict({ pixels }), pixels);
      },
    ));

  test("inputs may be called data and shape", () =>
    using(
      rlx.model(({ data, shape }) => data.sub(shape), {
        inputs: { data: { shape: [] }, shape: { shape: [] } },
        backend,
      }),
      async (model) => assertEqual(await model.predict({ data: f32([5, 6]), shape: f32([1, 4]) }), f32([4, 2])),
    ));

  const ACROSS_EXAMPLES = [
    (x) => x.cumsum(0),
    (x) => x.softmax(0),
    (x) => x.flip(0),
    (x) => x.roll(1, 0),
    (x) => x.sort(0).values,
    (x) => x.sub(x.mean(0)),
    (x) => x.matmul(x.transpose(0, 1).matmul(x)),
    (x) => x.take(x.argmax(1), 0),
    (x) => x.transpose(0, 1).reshape(x.shape),
    (x, g) => g.concat([x, x.neg()]),
  ];
  for (const forward of ACROSS_EXAMPLES) {
    test(`a large batch is not cut where its examples meet: ${forward}`, () =>
      usingAll(
        [rlx.model((x, nn) => forward(x, nn.g), { input: [2], backend }), rlx.session({ backend })],
        async (model, session) => {
          const x = floats("x", [1100, 2]);
          const { y } = await session.compile(({ x }, g) => ({ y: forward(x, g) })).run({ x });
          assertEqual(await model.predict(x), y);
        },
      ));
  }

  test("a large batch is cut where they do not", async () => {
    const batches = new Set();
    const forward = (ids, nn) => {
      batches.add(ids.shape[0]);
      let x = nn.gru("gru", nn.embedding("embed", ids, 3, 2), 2, { bidirectional: true }).output;
      const repeated = nn.g.constant({ data: counting(ids.shape[0] * 2, (i) => i % 2), shape: [ids.shape[0], 2, 1] });
      x = nn
        .multiheadAttention("attention", x.add(repeated).add(nn.g.normal(x.shape)), 2, { causal: true })
        .unsqueeze(1);
      x = nn.batchNorm("norm", nn.convTranspose2d("up", nn.conv2d("conv", x, 2, 1).maxPool2d(2), 2, 2));
      return { scores: nn.linear("fc", x.flatten(1), 2).softmax(), best: x.flatten(1).argmax(1) };
    };
    await using(rlx.model(forward, { input: [2], dtype: "i32", backend }), async (model) => {
      await model.predict(i32(Array(2 * 1100).fill(1), [1100, 2]));
      assertEqual([batches.has(1100), batches.has(1100 - 1024)], [false, true]);
    });
  });

  test("a large batch is not cut where its size or an example's position is used as a number", async () => {
    const x = filled([3000, 1], 3000);
    for (const [forward, last] of [
      [(x) => x.div(x.shape[0]), 1],
      [(x, { g }) => x.sub(g.arange(x.shape[0]).unsqueeze(1)), 1],
      [
        (x, { g }) => x.add(g.constant({ data: Array.from({ length: x.shape[0] }, (_, at) => at), shape: x.shape })),
        5999,
      ],
    ]) {
      const { data } = await using(rlx.model(forward, { input: [1], backend }), (model) => model.predict(x));
      assertEqual(data.at(-1), last, `${forward}`);
    }
  });

  test("named axes may need sizes of their own", async () => {
    const patches = (size) => (x, nn) => nn.linear("fc", x.reshape([x.shape[0], -1, size]), 1);
    const make = (size, sizes) => rlx.model(patches(size), { input: ["time"], sizes, backend });
    await assertFails(() => make(11), "shape", "time", "sizes");
    await assertFails(() => make(11, { length: 11 }), "argument", "length");
    const shapeOf = async (made) => (await using(made, (model) => model.predict(filled([1, 33], 1)))).shape;
    assertEqual(await shapeOf(make(3)), [1, 11, 1]);
    assertEqual(await shapeOf(make(11, { time: 22 })), [1, 3, 1]);
  });

  test("a large batch is right for outputs whose first axis is not the batch", async () => {
    const forward = (x, nn) => ({ ...nn.lstm("lstm", x, 2, { layers: 2 }), mean: x.mean() });
    await using(rlx.model(forward, { input: [2, 1], backend }), async (model) => {
      const x = floats("x", [2501, 2, 1], 0, 1);
      const { output, hidden, mean } = await model.predict(x);
      assertEqual([output.shape, hidden.shape, mean.shape], [[2501, 2, 2], [2, 2501, 2], []]);
      assertNear(mean.data[0], x.data.reduce((sum, value) => sum + value) / x.data.length, 1e-5, "the mean");
      const lastSteps = output.data.filter((_, i) => i % 4 >= 2);
      assertNear(rows(hidden, 1, 2).data, lastSteps, 1e-6, "the last layer's state");
      assertNear((await model.predict(rows(x, 2499, 2501))).output.data, rows(output, 2499, 2501).data, 1e-6);
    });
  });
}
