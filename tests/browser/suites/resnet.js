// ResNet against timm. Needs the downloaded models at /models/. `full` in the query fine-tunes to the end on a GPU.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertMatches, loadExpected } from "../support/expected.js";
import { f32, using } from "../support/graphs.js";
import { loadMnist } from "../support/mnist.js";
import { RESNET18, resnet18With } from "../support/resnet18.js";
import { buildFile } from "../support/safetensors.js";
import { floats, weight } from "../support/seeded.js";
import { json } from "../support/tiny-bert.js";

const SMALL = { input_size: [3, 64, 64] };
const PICTURE = 3 * 64 * 64;
const BATCH = 12;

/** The first of each class, taken in turns, enlarged to 3×64×64 and scaled to [-1, 1]. */
async function pickDigits(part, digits, perClass) {
  const { x, y } = await loadMnist(part, 1000);
  const byClass = digits.map((digit) => [...y.data.keys()].filter((i) => y.data[i] === digit));
  const labels = new Int32Array(perClass * digits.length).map((_, i) => i % digits.length);
  const data = new Float32Array(labels.length * PICTURE).map((_, i) => {
    const [picture, row, column] = [Math.floor(i / PICTURE), ((i >> 7) & 31) - 2, ((i >> 1) & 31) - 2];
    const digit = byClass[labels[picture]][Math.floor(picture / digits.length)];
    return row < 0 || row > 27 || column < 0 || column > 27 ? -1 : x.data[digit * 784 + row * 28 + column] * 2 - 1;
  });
  return { x: { data, shape: [labels.length, 3, 64, 64] }, y: { data: labels, shape: [labels.length] } };
}

function batchOf({ x, y }, step) {
  return {
    x: { data: x.data.subarray(BATCH * step * PICTURE, BATCH * (step + 1) * PICTURE), shape: [BATCH, 3, 64, 64] },
    y: { data: y.data.subarray(BATCH * step, BATCH * (step + 1)), shape: [BATCH] },
  };
}

export default async function (test, { rlx, backend, query }) {
  const expected = await loadExpected("resnet");
  const load = (source, options) => rlx.loadResNet(source, { backend, cache: false, ...options });

  test("ResNet-18's logits", async () =>
    using(await load(RESNET18), async (model) => {
      const logits = await model.predict(floats("resnet18/x", [1, 3, 224, 224], -2, 2));
      return assertMatches(logits, expected.resnet18.tensors.logits, "logits");
    }));

  for (const architecture of ["resnet34", "resnet50"]) {
    test(`${architecture} with seeded weights`, async () => {
      const { info, tensors } = expected[architecture];
      const weights = Object.entries(info.shapes).map(([name, shape]) => [name, weight(architecture, name, shape)]);
      const source = {
        "config.json": json({ architecture, num_classes: 7, pretrained_cfg: SMALL }),
        "model.safetensors": buildFile(Object.fromEntries(weights)),
      };
      return using(await load(source), async (model) =>
        assertMatches(await model.predict(floats(`${architecture}/x`, [1, 3, 64, 64])), tensors.logits, "logits"),
      );
    });
  }

  // Training the last stage trains the head too, so a software GPU, which is slow at both, runs only that.
  const isSlow = backend !== "cpu" && rlx.backendInfo(backend).software && !query.has("all") && !query.has("full");
  for (const name of isSlow ? ["the last stage"] : ["the head", "the last stage"]) {
    const { info, tensors } = expected[name];
    const withTrainer = async (body) =>
      using(await load(await resnet18With(SMALL), { classes: 3 }), async (model) => {
        const head = [
          ["fc.weight", [3, 512]],
          ["fc.bias", [3]],
        ];
        model.setWeights(Object.fromEntries(head.map(([name, shape]) => [name, weight("head", name, shape)])));
        const trainable = (name) => info.layers.includes(name.split(".")[0]);
        const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: info.lr, trainable });
        return body(trainer, await pickDigits("train", info.digits, 20));
      });

    test(`fine-tuning ${name} starts as PyTorch's does`, () =>
      withTrainer(async (trainer, data) => {
        const losses = [];
        for (const { x, y } of [batchOf(data, 0), batchOf(data, 1)]) {
          await trainer.step(x, y);
          losses.push(await trainer.loss());
        }
        assertMatches(f32(losses), tensors.losses, "losses", { tolerance: 1e-3 });
      }));

    // A software GPU would take many minutes over this.
    if (backend !== "cpu" && !query.has("full")) continue;
    test(`fine-tuning ${name} on 20 digits per class comes within 3 points of PyTorch`, () =>
      withTrainer(async (trainer, data) => {
        await trainer.fit(data, { epochs: info.epochs, batchSize: BATCH, shuffle: false });
        const { accuracy } = await trainer.evaluate(await pickDigits("t10k", info.digits, 50));
        assertNear(accuracy, info.accuracy, 0.03, "accuracy");
        return { accuracy, pytorch: info.accuracy };
      }));
  }

  test("a new head trains over frozen f16 weights, and the result is saved and loaded", async () => {
    const [source, x] = [await resnet18With(SMALL), floats("x", [2, 3, 64, 64])];
    const policy = (name) => (name.startsWith("fc.") ? "f32" : undefined);
    const options = { loss: "crossEntropy", optimizer: "sgd", lr: 0.1 };
    const labels = { data: [0, 4], shape: [2] };
    await using(await load(source, { classes: 5, precision: "f16", policy }), async (model) => {
      await assertFails(() => model.trainer(options).step(x, labels), "unsupported", "f16");
      await model.trainer({ ...options, trainable: (name) => name.startsWith("fc.") }).step(x, labels);
      const logits = await model.predict(x);
      assert(logits.data[0] > logits.data[1] && logits.data[9] > logits.data[8], `nothing was learnt: ${logits.data}`);
      await using(await load(source, { classes: 5 }), async (twin) => {
        await twin.load(await model.save());
        assertMatches(await twin.predict(x), logits, "logits", { tolerance: 5e-3 });
        assertEqual((await twin.weights())["layer1.0.conv1.weight"].shape, [64, 64, 3, 3]);
      });
    });
  });

  test("another architecture, and a bad number of classes, are refused", async () => {
    await assertFails(() => load({ "config.json": json({ architecture: "vit_base" }) }), "unsupported", "vit_base");
    for (const classes of [0, 1.5, "3"]) await assertFails(() => load(RESNET18, { classes }), "argument", "classes");
  });
}
