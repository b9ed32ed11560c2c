// A missing, extra or misshapen input is refused by name, wherever it is given, and before any weight changes.
import { assertEqual, assertFails } from "../support/assert.js";
import { filled, i32, runner, using } from "../support/graphs.js";

const INPUTS = { tokens: { shape: ["length"], dtype: "i32" }, scales: { shape: ["length"] }, extras: { shape: [2] } };
const MSE = { loss: "mse", optimizer: "sgd", lr: 0.1 };

const GOOD = { tokens: i32([0, 1, 2, 2, 1, 0], [2, 3]), scales: filled([2, 3], 1), extras: filled([2, 2], 1) };
const y = filled([2, 1], 1);
/** The inputs, the error's code, and words of its message. */
const BAD = {
  "a missing input": [{ tokens: GOOD.tokens, extras: GOOD.extras }, "argument", "scales"],
  "an extra input": [{ ...GOOD, colour: y }, "argument", "colour"],
  "a bare tensor": [GOOD.tokens, "argument", "tokens"],
  "a wrong size": [{ ...GOOD, extras: filled([2, 5], 1) }, "shape", "extras", "[2, 5]"],
  "a wrong rank": [{ ...GOOD, scales: filled([2, 3, 1], 1) }, "shape", "scales", "[2, 3, 1]"],
  "two sizes for one named axis": [{ ...GOOD, scales: filled([2, 1], 1) }, "shape", "scales", "length"],
  "two batch sizes": [{ ...GOOD, extras: filled([1, 2], 1) }, "shape", "extras"],
};

function forward({ tokens, scales, extras }, nn) {
  const pooled = nn.embedding("embed", tokens, 3, 2).mul(scales.unsqueeze(-1)).sum(1);
  return nn.linear("fc", pooled.add(extras), 1);
}

export default function (test, { rlx, backend }) {
  const withModel = (name, body, traced = forward) =>
    test(name, () =>
      using(rlx.model(traced, { inputs: INPUTS, backend }), async (model) => {
        const before = await model.save();
        await body(model);
        assertEqual(await model.save(), before, "the weights");
      }),
    );

  for (const [name, [x, ...expected]] of Object.entries(BAD)) {
    withModel(name, async (model) => {
      const trainer = model.trainer(MSE);
      const uses = [
        () => model.predict(x),
        () => model.explain(x),
        () => trainer.step(x, y),
        () => trainer.evaluate({ x, y }),
        () => trainer.evaluate(() => [{ x, y }]),
        () => trainer.fit({ x, y }),
        () => trainer.fit(() => [{ x, y }]),
        () => trainer.fit({ x: GOOD, y }, { validation: { x, y } }),
        () => trainer.fit({ x: GOOD, y }, { validation: () => [{ x, y }] }),
        () => runner(rlx, { backend })(x.shape ? { x } : x, (values) => ({ y: model.call(values.x ?? values) })),
      ];
      for (const use of uses) await assertFails(use, ...expected);
    });
  }

  withModel("an input that is not a tensor", async (model) => {
    for (const scales of [null, [1, 2, 3], "text"]) {
      await assertFails(() => model.predict({ ...GOOD, scales }), "argument", "scales");
    }
    await assertFails(() => model.predict({ ...GOOD, scales: { data: [1], shape: [2, 3] } }), "shape", "scales");
    await assertFails(() => model.predict({ ...GOOD, tokens: filled([2, 3], 0.5) }), "argument", "tokens");
    await assertFails(() => model.predict(), "argument");
  });

  withModel("a bad id in a late batch, or in the validation set", async (model) => {
    const x = { ...GOOD, tokens: i32([0, 1, 2, 2, 1, 7], [2, 3]) };
    const trainer = model.trainer(MSE);
    await assertFails(() => trainer.fit({ x, y }, { batchSize: 1, shuffle: false }), "argument", "7");
    await assertFails(() => trainer.fit({ x: GOOD, y }, { validation: { x, y } }), "argument", "7");
    await assertFails(() => trainer.fit({ x, y }, { validationSplit: 0.5 }), "argument", "7");
  });

  withModel("targets that do not fit", async (model) => {
    const builtIn = model.trainer(MSE);
    await assertFails(() => builtIn.step(GOOD), "argument", "mse");
    await assertFails(() => builtIn.step(GOOD, { first: y, second: y }), "argument", "mse");
    await assertFails(() => builtIn.fit({ x: GOOD, y }, { validation: { x: GOOD } }), "argument", "mse");
    await assertFails(() => builtIn.fit({ x: GOOD, y }, { validation: { x: GOOD, y: filled([2, 3], 1) } }), "shape");
    const custom = model.trainer({ ...MSE, loss: (output, { price }) => output.mse(price) });
    await assertFails(() => custom.step(GOOD, { price: filled([3, 1], 1) }), "shape", "price");
  });

  withModel(
    "a built-in loss with several outputs",
    async (model) => {
      await assertFails(() => model.trainer(MSE).step(GOOD, y), "argument", "mse");
    },
    (inputs, nn) => ({ first: forward(inputs, nn), second: inputs.extras }),
  );

  test("a bad description of the inputs, and a bad result", async () => {
    const make = (options, traced = ({ pixels }) => pixels) => rlx.model(traced, { backend, ...options });
    await assertFails(() => make({ inputs: {} }), "argument", "inputs");
    await assertFails(() => make({ inputs: { pixels: { shape: [2] } }, input: [2] }), "argument", "inputs");
    for (const pixels of [[2], { shape: [2], dtype: "f64" }, { shape: [null] }]) {
      await assertFails(() => make({ inputs: { pixels } }), ["argument", "shape"], "pixels");
    }
    const inputs = { pixels: { shape: [2] } };
    await assertFails(() => make({ inputs }, ({ pixels }) => ({ pixels, count: 2 })), "argument", "count");
    await assertFails(() => make({ inputs }, () => ({})), "argument");
    await assertFails(() => make({ inputs }, async ({ pixels }) => pixels), "argument");
  });

  test("a weight whose shape follows a named axis is refused by name", async () => {
    const predictTwice = () =>
      using(
        rlx.model((x, nn) => nn.linear("fc", x, 1), { input: ["length"], backend }),
        (model) => Promise.all([model.predict(filled([1, 3], 0)), model.predict(filled([1, 4], 0))]),
      );
    await assertFails(predictTwice, ["shape", "argument"], "fc.weight");
  });
}
