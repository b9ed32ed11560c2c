// Layers, optimizers and `fit`.
import { assert, assertDiffers, assertEqual, assertFails, assertNear, failureOf } from "../support/assert.js";
import { assertAllMatch, assertMatches, fetchBytes, loadExpected } from "../support/expected.js";
import { f32, filled, i32, parseExplanation, rows, using } from "../support/graphs.js";
import { convNet, convNetBatch, everyLayer, trainSteps } from "../support/networks.js";
import { floats, integers } from "../support/seeded.js";

const SGD = { loss: "crossEntropy", optimizer: "sgd", lr: 0.05 };

function logCosh(output, target) {
  const error = output.sub(target);
  return error.exp().add(error.neg().exp()).div(2).log().mean();
}

export default async function (test, { rlx, backend }) {
  const { "every layer": layers, ...runs } = await loadExpected("training");
  const withNet = (name, body) => test(name, () => using(convNet(rlx, { backend }), body));

  for (const [name, { info, tensors }] of Object.entries(runs)) {
    withNet(`twenty steps follow PyTorch: ${name}`, async (model) => {
      const { frozen = [], decay, schedule, ignore, loss, ...options } = info.options;
      if (schedule) options.lr = (updates) => info.options.lr * (1 + updates) * 0.7 ** updates;
      const batch = (step) => {
        const { x, y } = convNetBatch(step, loss);
        if (ignore) y.data[step % 6] = -100;
        return { x, y };
      };
      const trainable = (weight) => !frozen.includes(weight.split(".")[0]);
      const trainer = model.trainer({ ...options, loss: loss === "logCosh" ? logCosh : loss, trainable });
      const losses = [];
      for (let step = 0; step < 20; step++) {
        const { x, y } = batch(step);
        await trainer.step(x, y);
        losses.push(await trainer.loss());
        if (decay) trainer.lr *= decay;
      }
      const test = batch(20);
      const evaluation = f32([(await trainer.evaluate(test)).loss], []);
      const results = { losses: f32(losses), logits: await model.predict(test.x), evaluation };
      assertAllMatch({ ...(await model.weights()), ...results }, tensors, { tolerance: 1e-3 });
    });
  }

  test("every layer reads PyTorch's file, and gives its output and its next step", () =>
    using(everyLayer(rlx, { backend }), async (model) => {
      assertEqual(await model.load(await fetchBytes("every-layer.safetensors")), { format: "pt" });
      const ids = integers("layers/ids", [5, 16], 0, 11);
      const output = await model.predict(ids);
      assertEqual(await model.predict({ data: [...ids.data], shape: ids.shape }), output, "ids as plain numbers");
      await model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.5 }).step(ids, floats("layers/y", [5, 3]));
      assertAllMatch({ ...(await model.weights()), output }, layers.tensors);
      assert(/embed\.weight[^]*out\.bias/.test(model.summary()), model.summary());
    }));

  test("layers start as torch.nn's do", async () => {
    const forward = (ids, nn) => {
      const x = nn.layerNorm("ln", nn.linear("fc", nn.embedding("embed", ids, 100, 64), 50));
      return x.mul(nn.param("ones", [50], "ones")).add(nn.param("noise", [100, 50], { std: 0.1 }).sum(0));
    };
    const start = (seed) => using(rlx.model(forward, { input: [], dtype: "i32", backend, seed }), (m) => m.weights());
    const weights = await start(1);
    const rms = (name) => Math.hypot(...weights[name].data) / Math.sqrt(weights[name].data.length);
    assertNear([rms("embed.weight"), rms("fc.weight") * 8 * Math.sqrt(3), rms("noise") * 10], [1, 1, 1], 0.05);
    for (const name of ["fc.weight", "fc.bias"])
      assert(
        weights[name].data.every((w) => Math.abs(w) <= 1 / 8),
        name,
      );
    assertNear([rms("ln.weight"), rms("ln.bias"), rms("ones")], [1, 0, 1], 1e-9);
    assertEqual(await start(1), weights, "the same seed");
    assertDiffers(await start(2), weights, "another seed");
  });

  withNet("frozen weights stay as they are, and cost no kernels", async (model) => {
    const before = await model.weights();
    const { x, y } = convNetBatch(0);
    const head = model.trainer({ ...SGD, weightDecay: 0.1, trainable: (name) => name.startsWith("fc.") });
    await trainSteps(head, 0, 2);
    for (const [name, tensor] of Object.entries(await model.weights())) {
      (name.startsWith("fc.") ? assertDiffers : assertEqual)(tensor, before[name], name);
    }
    const [few, all] = [head, model.trainer(SGD)].map((trainer) => parseExplanation(trainer.explain(x, y)));
    assert(few.kernels < all.kernels && !few.kinds.includes("unpool"), `${few.kinds} against ${all.kinds}`);
  });

  test("dropout acts in training only, with a fresh mask that the gradient shares", async () => {
    const width = 4000;
    const forward = (x, nn) => nn.dropout(x.mul(nn.param("w", [width], "ones")), 0.25);
    await using(rlx.model(forward, { input: [width], backend }), async (model) => {
      const x = filled([1, width], 1);
      assertEqual(await model.predict(x), x, "in evaluation");
      const trainer = model.trainer({ loss: (output) => output.sum(), optimizer: "sgd", lr: 0.75 });
      const masks = [];
      for (let step = 0; step < 2; step++) {
        model.setWeights({ w: filled([width], 1) });
        await trainer.step(x, x);
        const kept = (await model.weights()).w.data.map((w) => 1 - w);
        assertNear(kept, kept.map(Math.round), 1e-6, "kept values are scaled by 1 / (1 - rate)");
        const count = kept.filter((k) => k > 0.5).length;
        assertNear(count / width, 0.75, 0.03, "the share kept");
        assertNear(await trainer.loss(), count / 0.75, 0.1, "the loss under the same mask");
        masks.push(kept);
      }
      assertDiffers(masks[0], masks[1], "two steps' masks");
    });
  });

  withNet("predict follows training and setWeights, at any batch size", async (model) => {
    const data = convNetBatch(0, "crossEntropy", 2501);
    const first = () => model.predict(rows(data, 0, 1).x);
    const before = await first();
    await trainSteps(model.trainer(SGD), 0, 1);
    assertDiffers(await first(), before, "after a step");
    const all = { x: await model.predict(data.x), y: data.y };
    for (const [start, end] of [
      [0, 1],
      [1020, 1027],
      [2500, 2501],
    ]) {
      assertMatches(await model.predict(rows(data, start, end).x), rows(all, start, end).x, `rows from ${start}`);
    }
    assertEqual((await model.predict(rows(data, 0, 0).x)).shape, [0, 3]);
    model.setWeights({ "fc.weight": filled([3, 96], 0), "fc.bias": f32([1, 2, 3]) });
    assertEqual((await first()).data, [1, 2, 3]);
  });

  withNet("evaluate weighs every example alike, and changes nothing", async (model) => {
    const data = convNetBatch(0, "crossEntropy", 1101);
    const [before, logits] = [await model.weights(), await model.predict(data.x)];
    let [loss, right] = [0, 0];
    data.y.data.forEach((label, i) => {
      const row = [...logits.data.subarray(3 * i, 3 * i + 3)];
      loss += Math.log(row.reduce((sum, v) => sum + Math.exp(v), 0)) - row[label];
      right += Number(row.indexOf(Math.max(...row)) === label);
    });
    const metrics = await model.trainer(SGD).evaluate(data);
    assertNear([metrics.loss, metrics.accuracy], [loss / 1101, right / 1101], 1e-4);
    assertEqual(await model.weights(), before);
  });

  withNet("fit without shuffling is the same steps, a short last batch included", async (model) => {
    const [data, validation] = [convNetBatch(0, "crossEntropy", 21), convNetBatch(1)];
    const history = await model.trainer(SGD).fit(data, { epochs: 2, batchSize: 8, shuffle: false, validation });
    assertEqual(history.length, 2);
    await using(convNet(rlx, { backend }), async (twin) => {
      const trainer = twin.trainer(SGD);
      for (const epoch of history) {
        let total = 0;
        for (const [start, end] of [
          [0, 8],
          [8, 16],
          [16, 21],
        ]) {
          await trainer.step(rows(data, start, end).x, rows(data, start, end).y);
          total += (await trainer.loss()) * (end - start);
        }
        assertNear(epoch.loss, total / 21, 1e-4, "the epoch's loss");
        const { loss, accuracy } = await trainer.evaluate(validation);
        assertNear([epoch.validation.loss, epoch.validation.accuracy], [loss, accuracy], 1e-4, "validation");
      }
      assertAllMatch(await model.weights(), await twin.weights());
    });
  });

  test("fit shuffles by the seed, and shows every example once with its own target", async () => {
    // Each example owns one weight, which a step sets to that example's target over the size of its batch.
    const count = 23;
    const data = { x: i32([...Array(count).keys()]), y: f32([...Array(count).keys()].map((i) => i + 1)) };
    const forward = (ids, nn) => nn.param("w", [count], "zeros").take(ids);
    const lastBatch = (seed) =>
      using(rlx.model(forward, { input: [], dtype: "i32", backend, seed }), async (model) => {
        const loss = (output, target) => output.mul(target).mean().neg();
        await model.trainer({ loss, optimizer: "sgd", lr: 1 }).fit(data, { batchSize: 16 });
        const sizes = [...(await model.weights()).w.data].map((w, i) => Math.round((i + 1) / w));
        assertEqual(
          sizes.toSorted((a, b) => a - b),
          [...Array(7).fill(7), ...Array(16).fill(16)],
          "batch sizes",
        );
        return sizes;
      });
    assertEqual(await lastBatch(1), await lastBatch(1), "the same seed");
    assertDiffers(await lastBatch(1), await lastBatch(2), "another seed");
  });

  withNet("fit reports progress up to the last step", async (model) => {
    const reports = [];
    const onProgress = (report) => reports.push(report);
    await model.trainer(SGD).fit(convNetBatch(0, "crossEntropy", 70), { epochs: 3, onProgress });
    assertEqual([reports.at(-1).epoch, reports.at(-1).step], [3, 9], "the last report");
    reports.forEach(({ epoch, step, steps, loss, samplesPerSec }, i) => {
      assertEqual([epoch, steps], [Math.ceil(step / 3), 9]);
      assert(step > (reports[i - 1]?.step ?? 0), "steps do not rise");
      assert(loss > 0 && loss < 10 && samplesPerSec > 0 && samplesPerSec < Infinity, JSON.stringify(reports[i]));
    });
  });

  withNet("fit yields to the event loop, and an abort keeps the weights so far", async (model) => {
    const [trainer, before, controller] = [model.trainer(SGD), await model.weights(), new AbortController()];
    const reason = new Error("stop");
    const fit = (options) => failureOf(() => trainer.fit(convNetBatch(0), { epochs: 1e6, ...options }));
    assert((await fit({ signal: AbortSignal.abort(reason) })) === reason, "not the signal's reason");
    assertEqual(await model.weights(), before, "after an abort at the start");
    const onProgress = () => setTimeout(() => controller.abort(reason));
    assert((await fit({ signal: controller.signal, onProgress })) === reason, "not the signal's reason");
    assertDiffers(await model.weights(), before, "after an abort on the way");
    assert((await trainer.fit(convNetBatch(0)))[0].loss > 0, "the trainer no longer works");
  });

  withNet("bad data and options are refused, and change nothing", async (model) => {
    const [before, trainer, { x, y }] = [await model.weights(), model.trainer(SGD), convNetBatch(0)];
    await assertFails(() => model.predict(filled([6, 2, 8, 7], 0)), "shape", "2, 8, 8");
    await assertFails(() => trainer.step(x, i32([0, 1])), "shape");
    await assertFails(() => trainer.step(x, i32([0, 1, 2, 3, 0, 0])), "argument", "3");
    await assertFails(() => trainer.step(x, i32([0, 1, 2, -1, 0, 0])), "argument", "-1");
    await assertFails(() => trainer.step(x, f32([0, 1, 2, 0.5, 0, 0])), "argument");
    await assertFails(() => trainer.fit({ x, y: i32([0, 1]) }), "shape");
    await assertFails(() => trainer.fit({ x, y }, { batchSize: 0 }), "argument", "batchSize");
    await assertFails(() => model.trainer({ ...SGD, optimizer: "lion" }), "argument", "lion", "adamw");
    await assertFails(() => model.trainer({ ...SGD, loss: "hinge" }), "argument", "hinge");
    await assertFails(() => model.trainer({ ...SGD, lr: NaN }), "argument", "lr");
    await assertFails(() => model.setWeights({ "fc.bias": f32([1, 2, 3]), nope: f32([1]) }), "argument", "nope");
    const misshapen = { "fc.bias": f32([1, 2, 3]), "norm.bias": f32([1]) };
    await assertFails(() => model.setWeights(misshapen), "shape", "norm.bias");
    assertEqual(await model.weights(), before);
    assertNear(await trainSteps(trainer, 0, 3), runs.sgd.tensors.losses.data.slice(0, 3), 1e-4);
  });

  test("a misspelt or foreign option is refused by name", () =>
    using(convNet(rlx, { backend }), async (model) => {
      const options = { loss: "crossEntropy", optimizer: "adam", lr: 0.1 };
      await assertFails(() => model.trainer({ ...options, weight_decay: 0.1 }), "argument", "weightDecay");
      await assertFails(() => model.trainer({ ...options, amsgrad: true }), "argument", "amsgrad");
      await assertFails(
        () => model.trainer({ ...options, backend }).fit(convNetBatch(0), { epoch: 2 }),
        "argument",
        "epochs",
      );
    }));

  test("fit refuses a bad id in a late batch before it changes a weight", () =>
    using(
      rlx.model((x, nn) => nn.embedding("e", x, 3, 2).sum(1), { input: [1], dtype: "i32", backend }),
      async (model) => {
        const [before, data] = [await model.save(), { x: f32([0, 1, 2, 1, 7], [5, 1]), y: f32([0, 1, 0, 1, 0]) }];
        const trainer = model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: 1 });
        await assertFails(() => trainer.fit(data, { batchSize: 2, shuffle: false }), "argument", "7");
        assertEqual(await model.save(), before);
      },
    ));

  test("many examples: a custom loss sees them all, and a result may have several rows for each", () =>
    using(
      rlx.model((x, nn) => x.add(nn.param("shift", [2])).reshape([-1, 1]), { input: [2], backend }),
      async (model) => {
        const x = filled([3000, 2], 1);
        const trainer = model.trainer({ loss: (output) => output.sum(), optimizer: "sgd", lr: 0 });
        assertEqual(await trainer.evaluate({ x, y: x }), { loss: 6000 });
        assertEqual(await model.predict(x), filled([6000, 1], 1));
      },
    ));
}
