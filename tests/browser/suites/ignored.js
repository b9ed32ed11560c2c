// Nothing that a caller passes is ignored in silence.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { f32, filled, i32, runner, using } from "../support/graphs.js";
import { loadExpected } from "../support/expected.js";
import { onnxFile } from "../support/onnx-writer.js";
import { patched } from "../support/patched.js";
import { floats } from "../support/seeded.js";
import { tinyBert } from "../support/tiny-bert.js";

const INPUTS = {
  x: f32([1, 2, 3, 4, 5, 7], [2, 3]),
  image: floats("image", [1, 2, 5, 5]),
  w: floats("w", [2, 2, 3, 3]),
  b: f32([1, -2]),
  scale: f32([2, 3, 4]),
  keep: i32([1, 0]),
};

/** Each is a use of those inputs, and a word of its warning. */
const WARNED = [
  [({ x }) => x.attention(x, x, { is_causal: true }), "is_causal"],
  [({ x, keep }) => x.attention(x, x, { attn_mask: keep }), "attn_mask"],
  [({ x }, g) => x.attention(x, x, { mask: g.full([2, 2], 1).tril() }), "f32 mask"],
  [({ x, scale }) => x.layerNorm({ gamma: scale }), "gamma"],
  [({ x, scale }) => x.rmsNorm({ bias: scale }), "bias"],
  [({ image, w }) => image.conv2d(w, { activation: "relu" }), "activation"],
  [({ image }) => image.maxPool2d(2, { countIncludePad: false }), "countIncludePad"],
  [({ image }) => image.avgPool2d(2, { divisorOverride: 1 }), "divisorOverride"],
  [({ x }) => x.div(2, { rounding_mode: "floor" }), "div takes 1"],
  [({ x }) => x.mse(x, { size_average: false }), "size_average"],
  [(_, g) => g.arange(5, "i32"), "arange"],
  [(_, g) => g.normal([3], { std: 0.02 }), "normal"],
  [({ x }) => x.round(2), "round takes 0"],
  [({ x }) => x.softmax(0, "f64"), "softmax takes 1"],
  [({ x }, g) => g.stack([x, x], 0, true), "stack takes 2"],
  [({ x }) => x.div(Math.sqrt(x.shape[-1])), "div was given NaN"],
  [({ x }) => x.leakyRelu(NaN), "leakyRelu was given NaN"],
  [({ x }) => x.attention(x, x, { scale: NaN }), "attention was given NaN"],
];

/** Each is PyTorch's form of a call, and ours. */
const FORMS = [
  [({ x }) => x.flip(0, 1), ({ x }) => x.flip([0, 1])],
  [({ x }) => x.reshape(-1, 2), ({ x }) => x.reshape([3, 2])],
  [({ x }) => x.permute(1, 0), ({ x }) => x.transpose(0, 1)],
  [({ x }) => x.expand(2, 2, 3), ({ x }) => x.expand([2, 2, 3])],
  [({ x }) => x.tile(2, 1), ({ x }) => x.tile([2, 1])],
  [({ x }) => x.reshape([1, 2, 1, 3, 1]).squeeze(0, -1, 2), ({ x }) => x],
  [({ x }) => x.unsqueeze(2).flatten(0, 1), ({ x }) => x.reshape([6, 1])],
  [({ x }) => x.normalize(2, 0), ({ x }) => x.normalize(0)],
  [({ x }) => x.softplus(2, 9), ({ x }, g) => g.where(x.gt(4.5), x, x.mul(2).exp().log1p().div(2))],
  [({ x }) => x.topk(2, 1, false).values, ({ x }) => x.slice(1, 0, 2)],
  [({ x }) => x.neg().topk(1, -1, false).indices, (_, g) => g.full([2, 1], 2, "i32")],
  [({ x }) => x.mse(x.neg(), "sum"), ({ x }) => x.mul(2).square().sum()],
  [(_, g) => g.arange(2, 5), (_, g) => g.constant(i32([2, 3, 4]))],
  [(_, g) => g.arange(5, 0, -2), (_, g) => g.constant(i32([5, 3, 1]))],
  [(_, g) => g.arange(0, 1, 0.25), (_, g) => g.constant(f32([0, 0.25, 0.5, 0.75]))],
  [(_, g) => g.normal([4], 100, 2), (_, g) => g.normal([4]).mul(2).add(100)],
  [(_, g) => g.uniform([4], -1, 3), (_, g) => g.uniform([4]).mul(4).sub(1)],
  [
    ({ image, w, b }) => image.conv2d(w, b, 2, 1),
    ({ image, w, b }) => image.conv2d(w, { bias: b, stride: 2, padding: 1 }),
  ],
  [({ image, w }) => image.conv2d(w, null, 2), ({ image, w }) => image.conv2d(w, { stride: 2 })],
  [
    ({ image, w, b }) => image.convTranspose2d(w, b, 2, 0, 1),
    ({ image, w, b }) => image.convTranspose2d(w, { bias: b, stride: 2, outputPadding: 1 }),
  ],
  [
    ({ x, scale }) => x.layerNorm(scale, scale, 0.1),
    ({ x, scale }) => x.layerNorm({ weight: scale, bias: scale, eps: 0.1 }),
  ],
  [({ x, keep }) => x.attention(x, x, keep), ({ x, keep }) => x.attention(x, x, { mask: keep })],
  [({ x }) => x.attention(x, x, null, 0, true), ({ x }) => x.attention(x, x, { causal: true })],
];

async function warningsOf(action) {
  const warnings = [];
  await patched(console, "warn", () => (message) => warnings.push(message), action);
  return warnings;
}

async function assertWarnsOnce(action, word) {
  const warnings = await warningsOf(async () => {
    await action();
    await action();
  });
  assert(warnings.length === 1 && warnings[0].includes(word), `${action} gave [${warnings}], not one of "${word}"`);
}

export default async function (test, { Rlx, rlx, backend }) {
  const run = runner(rlx, { backend });
  const result = async (use) => (await run(INPUTS, (inputs, g) => ({ y: use(inputs, g) }))).y;
  const { x } = INPUTS;
  const SGD = { loss: "mse", optimizer: "sgd", lr: 0 };
  const modelOf = (forward, options) => rlx.model(forward, { input: [3], backend, ...options });
  const linear = (x, nn) => nn.linear("fc", x, 3);

  for (const [use, word] of WARNED) test(`warned: ${use}`, () => assertWarnsOnce(() => result(use), word));

  for (const [theirs, ours] of FORMS) {
    test(`understood: ${theirs}`, async () => {
      const warnings = await warningsOf(async () => {
        const [got, expected] = [await result(theirs), await result(ours)];
        assertEqual([got.shape, got.data.constructor.name], [expected.shape, expected.data.constructor.name]);
        assertNear(got.data, expected.data, 1e-6);
      });
      assertEqual(warnings, []);
    });
  }

  test("a Value is not a number, and what was refused still is", async () => {
    await assertFails(() => result(({ x }) => x.add(x * 2)), "argument", "mul");
    await assertFails(() => result(({ x }) => (x > 0 ? x : x.neg())), "argument", "not a number");
    await assertFails(() => result(({ x }) => x.normalize(1, 0)), "argument", "normalize");
    await assertFails(() => result((_, g) => g.arange(0, 5, 0)), "argument", "arange");
    await assertFails(() => result(({ image, w }) => image.conv2d(w, { strides: 2 })), "argument", '"stride"');
    await assertFails(() => result(({ image }) => image.maxPool2d(2, { dilation: 2 })), "argument", "dilation");
    await assertFails(() => modelOf(linear).trainer({ ...SGD, weight_decay: 1 }), "argument", "weightDecay");
  });

  test("layers, models and trainers warn too", () =>
    using(modelOf(linear), async (model) => {
      const trainer = model.trainer(SGD);
      for (const [action, word] of [
        [() => modelOf((x, nn) => nn.linear("fc", x, 3, { activation: "relu" })), "activation"],
        [() => modelOf((x, nn) => nn.batchNorm("bn", x, { affine: false })), "affine"],
        [() => modelOf((x, nn) => nn.layerNorm("ln", x, { epsilon: 1 })), "epsilon"],
        [() => modelOf((x, nn) => x.add(nn.param("p", [3], { mean: 5, std: 1 }))), "mean"],
        [() => modelOf((x, nn) => nn.embedding("e", x, 9, 2, 0)), "embedding takes 4"],
        [() => modelOf(linear, { device: "webgpu" }), "device"],
        [() => rlx.model("mnist-mlp", { backend, classes: 3 }), "classes"],
        [() => rlx.session({ backend, dtype: "f16" }), "dtype"],
        [() => rlx.session({ backend }).variable({ data: [1], shape: [1], dtype: "i32" }), '"dtype" of a tensor'],
        [() => Rlx.init({ numThreads: 4 }), "numThreads"],
        [() => Rlx.init({ threads: 7 }), "started already"],
        [() => model.predict(x, { batchSize: 1 }), "predict takes 1"],
        [() => model.save({ format: "onnx" }), "format"],
        [() => model.trainer({ ...SGD, metrics: ["accuracy"] }), "metrics"],
        [() => model.trainer({ ...SGD, betas: [0.5, 0.5] }), "betas"],
        [() => trainer.fit({ x, y: x, epochs: 3 }), "epochs"],
        [() => trainer.fit({ x, y: x }, { callbacks: [] }), "callbacks"],
        [() => trainer.evaluate({ x, y: x }, { batchSize: 1 }), "evaluate takes 1"],
      ]) {
        await assertWarnsOnce(action, word);
      }
    }));

  const { files, inputIds } = tinyBert((await loadExpected("bert")).tiny.info);
  test("loaders warn too", async () => {
    const file = onnxFile({ inputs: ["a"], nodes: [["Neg", ["a"], "b"]], outputs: ["b"] });
    const [onnx, bert] = [await rlx.loadOnnx(file, { backend }), await rlx.loadBert(files, { backend })];
    await assertWarnsOnce(() => rlx.loadOnnx(file, { executionProviders: ["wasm"] }), "executionProviders");
    await assertWarnsOnce(() => onnx.run({ a: f32([1]) }, ["b"]), "run takes its options as an object");
    await assertWarnsOnce(() => onnx.asModel({ freeze: true }), "freeze");
    await assertWarnsOnce(() => rlx.loadBert(files, { quantized: true }), "quantized");
    await assertWarnsOnce(() => bert.embed("the cat", { maxLength: 3 }), "maxLength");
    await assertWarnsOnce(() => bert.forward({ inputIds, attention_mask: inputIds }), '"attentionMask"');
  });

  test("ordinary use warns of nothing", async () => {
    const warnings = await warningsOf(async () => {
      await Rlx.init();
      await result(({ x }, g) =>
        g
          .where(x.gt(2), NaN, x)
          .pad(
            [
              [0, 0],
              [1, 1],
            ],
            NaN,
          )
          .sum(0, true, undefined),
      );
      await result(({ x, b }) => x.attention(x, x, { mask: b, scale: undefined }));
      const adam = { loss: "mse", optimizer: "adam", lr: 0, betas: [0.5, 0.9], eps: 1e-6 };
      await modelOf(linear, { seed: 1 })
        .trainer(adam)
        .fit({ x, y: filled([2, 3], 0) }, { epochs: 2 });
    });
    assertEqual(warnings, []);
  });
}
