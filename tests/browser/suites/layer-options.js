// What the fixtures cannot show of the layers: their first values, their dropout, and what they refuse.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { f32, i32, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { floats } from "../support/seeded.js";

export default function (test, { rlx, backend }) {
  const make = (input, forward) => rlx.model(forward, { input, backend, seed: 1 });
  const withLengths = (layer) =>
    rlx.model(({ x, lengths }, nn) => nn[layer]("rnn", x, 3, { lengths, bidirectional: true }), {
      inputs: { x: { shape: ["time", 2] }, lengths: { shape: [], dtype: "i32" } },
      backend,
    });

  test("layers start as torch.nn's do", () => {
    const forward = (x, nn) => {
      x = nn.groupNorm("group", nn.conv1d("conv", x, 80, 5), 4).transpose(1, 2);
      x = nn.gru("gru", nn.lstm("lstm", nn.rmsNorm("rms", x), 100).output, 64).output;
      return nn.multiheadAttention("attention", x, 4);
    };
    return using(make([20, 6], forward), async (model) => {
      const weights = await model.weights();
      const bounds = {
        "conv.weight": 1 / 10,
        "conv.bias": 1 / 10,
        "lstm.weight_ih_l0": 1 / 10,
        "lstm.weight_hh_l0": 1 / 10,
        "lstm.bias_ih_l0": 1 / 10,
        "gru.weight_ih_l0": 1 / 8,
        "gru.bias_hh_l0": 1 / 8,
        "attention.in_proj_weight": Math.sqrt(6 / (64 + 3 * 64)),
        "attention.out_proj.weight": 1 / 8,
      };
      for (const [name, bound] of Object.entries(bounds)) {
        const { data } = weights[name];
        assertNear([Math.min(...data), Math.max(...data)], [-0.95 * bound, 0.95 * bound], 0.0501 * bound, name);
      }
      const constants = {
        "group.weight": 1,
        "group.bias": 0,
        "rms.weight": 1,
        "attention.in_proj_bias": 0,
        "attention.out_proj.bias": 0,
      };
      for (const [name, value] of Object.entries(constants))
        assertEqual([...new Set(weights[name].data)], [value], name);
    });
  });

  for (const layer of ["lstm", "gru"]) {
    test(`${layer}: dropout acts between layers, in training only`, async () => {
      const x = floats("x", [4, 5, 2]);
      const measure = (options) =>
        using(
          make([5, 2], (x, nn) => nn[layer]("rnn", x, 8, options).output),
          async (model) => ({
            predicted: await model.predict(x),
            loss: (await gradientsOfStep(model, (output) => output.square().sum(), x)).loss,
          }),
        );
      assertEqual(await measure({ dropout: 0.5 }), await measure({}), "with one layer");
      const [dropped, plain] = [await measure({ layers: 2, dropout: 0.5 }), await measure({ layers: 2 })];
      assertEqual(dropped.predicted, plain.predicted, "in evaluation");
      assertDiffers(dropped.loss, plain.loss, "in training");
    });

    test(`${layer}: what lies in the padding does not matter, even NaN`, () =>
      using(withLengths(layer), async (model) => {
        const padded = (value) => ({ x: f32([1, 2, -1, 0.5, value, value], [1, 3, 2]), lengths: i32([2]) });
        const expected = await model.predict(padded(0));
        assertEqual(await model.predict(padded(1e4)), expected);
        assertEqual(await model.predict(padded(NaN)), expected);
      }));

    test(`${layer}: a length outside the sequence is refused`, () =>
      using(withLengths(layer), async (model) => {
        for (const length of [0, -1, 6]) {
          const inputs = { x: floats("x", [2, 5, 2]), lengths: i32([5, length]) };
          await assertFails(() => model.predict(inputs), "argument", String(length));
        }
      }));

    test(`${layer}: a thousand steps train`, () =>
      using(
        make(["time", 2], (x, nn) => nn[layer]("rnn", x, 4).output),
        async (model) => {
          const [x, y] = [floats("x", [2, 1000, 2]), floats("y", [2, 1000, 4], 0.25, 0.5)];
          const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr: 0.05 });
          const history = await trainer.fit({ x, y }, { epochs: 20 });
          assert(
            history[19].loss < history[0].loss / 4,
            `the loss went from ${history[0].loss} to ${history[19].loss}`,
          );
        },
      ));
  }

  test("sizes and options that do not fit are refused", async () => {
    const refuses = (forward, ...expected) => assertFails(() => make([6, 4], forward), ...expected);
    const wrongSize = ["shape", "argument"];
    await refuses((x, nn) => nn.conv1d("conv", x.flatten(1), 2, 3), "shape", "conv1d");
    await refuses((x, nn) => nn.conv1d("conv", x, 2, 3, { padding: "same", stride: 2 }), "argument", "same");
    await refuses((x, nn) => nn.conv1d("conv", x, 2, 3, { padding: [2, 0] }), "argument", "padding");
    await refuses((x, nn) => nn.groupNorm("norm", x, 4), wrongSize, "groupNorm", "6", "4");
    await refuses((x, nn) => nn.groupNorm("norm", x, 0), wrongSize, "group");
    await refuses((x, nn) => nn.rmsNorm("norm", x, { eps: -1 }), "argument", "eps");
    await refuses((x, nn) => nn.lstm("rnn", x.flatten(1), 3), "shape", "lstm");
    await refuses((x, nn) => nn.lstm("rnn", x, 0), wrongSize, "hidden");
    await refuses((x, nn) => nn.lstm("rnn", x, 3, { layers: 0 }), wrongSize, "layers");
    await refuses((x, nn) => nn.lstm("rnn", x, 3, { cell: nn.g.full([2, 2, 3], 0) }), "shape", "cell");
    await refuses((x, nn) => nn.gru("rnn", x, 3, { hidden: nn.g.full([1, 2, 4], 0) }), "shape", "hidden");
    await refuses((x, nn) => nn.gru("rnn", x, 3, { lengths: nn.g.full([5], 1, "i32") }), "shape", "lengths");
    await refuses((x, nn) => nn.gru("rnn", x, 3, { layers: 2, dropout: 1.5 }), "argument", "dropout");
    await refuses((x, nn) => nn.multiheadAttention("attention", x, 3), wrongSize, "heads", "4");
    await refuses((x, nn) => nn.multiheadAttention("attention", x, 2, { mask: x.sum(1) }), "shape", "mask");
  });
}
