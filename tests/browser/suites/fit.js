// `fit` with generators, `validationSplit` and `onEpoch`.
import { assert, assertEqual, assertFails, assertNear, failureOf } from "../support/assert.js";
import { assertAllMatch } from "../support/expected.js";
import { filled, rows, sleep, usingAll } from "../support/graphs.js";
import { smallNet, smallNetData } from "../support/networks.js";

const MSE = { loss: "mse", optimizer: "sgd", lr: 0.05, momentum: 0.5 };

/** Each epoch has its own batches, and a short last one. */
const batchesOf = (epoch) => [4, 4, 3].map((size, index) => smallNetData(`${epoch}/${index}`, size));

const SOURCES = {
  "a function that gives an array": batchesOf,
  *"a generator"(epoch) {
    yield* batchesOf(epoch);
  },
  async *"an asynchronous generator"(epoch) {
    for (const batch of batchesOf(epoch)) yield await sleep(1).then(() => batch);
  },
  *"a generator that refills one buffer"(epoch) {
    const buffer = smallNetData("buffer", 4);
    for (const { x, y } of batchesOf(epoch)) {
      buffer.x.data.set(x.data);
      buffer.y.data.set(y.data);
      yield rows(buffer, 0, x.shape[0]);
    }
  },
};

export default function (test, { rlx, backend }) {
  /** `body` gets two equal models, each with its trainer. */
  const withTwins = (name, body) =>
    test(name, () =>
      usingAll([smallNet(rlx, { backend }), smallNet(rlx, { backend })], (model, twin) =>
        body({ model, twin, trainer: model.trainer(MSE), twinTrainer: twin.trainer(MSE) }),
      ),
    );
  const data = smallNetData("data", 11);

  for (const [name, source] of Object.entries(SOURCES)) {
    withTwins(`${name} gives the same steps as a loop`, async ({ model, twin, trainer, twinTrainer }) => {
      const history = await trainer.fit(source, { epochs: 3, validation: (epoch) => source(-epoch) });
      assertEqual(history.length, 3, "epochs");
      for (const [index, { loss, validation }] of history.entries()) {
        let total = 0;
        for (const { x, y } of batchesOf(index + 1)) {
          await twinTrainer.step(x, y);
          total += (await twinTrainer.loss()) * x.shape[0];
        }
        let validated = 0;
        for (const batch of batchesOf(-index - 1)) {
          validated += (await twinTrainer.evaluate(batch)).loss * batch.x.shape[0];
        }
        assertNear([loss, validation.loss], [total / 11, validated / 11], 1e-5, `epoch ${index + 1}`);
      }
      assertAllMatch(await model.weights(), await twin.weights());
    });
  }

  withTwins("generators and onEpoch are called once an epoch, and onEpoch is awaited", async ({ trainer }) => {
    const calls = { data: [], validation: [], evaluate: [] };
    const noting = (list) => (epoch) => {
      list.push(epoch);
      return batchesOf(epoch);
    };
    const results = [];
    const onEpoch = async (result) => {
      await sleep(5);
      results.push(result);
      calls.data.push("ended");
    };
    const history = await trainer.fit(noting(calls.data), { epochs: 2, validation: noting(calls.validation), onEpoch });
    await trainer.evaluate(noting(calls.evaluate));
    assertEqual(calls, { data: [1, "ended", 2, "ended"], validation: [1, 2], evaluate: [1] });
    assertEqual(
      results,
      history.map((metrics, index) => ({ ...metrics, epoch: index + 1 })),
    );
  });

  withTwins("onEpoch sees that epoch's weights, and may set the next one's rate", async (twins) => {
    const { model, twin, trainer, twinTrainer } = twins;
    const options = { batchSize: 4, shuffle: false };
    const onEpoch = async ({ validation }) => {
      await twinTrainer.fit(data, options);
      assertEqual(await model.weights(), await twin.weights());
      assertEqual(await trainer.evaluate(data), validation);
      trainer.lr /= 2;
      twinTrainer.lr /= 2;
    };
    await trainer.fit(data, { ...options, epochs: 3, validation: data, onEpoch });
    assertEqual(trainer.lr, MSE.lr / 8);
  });

  withTwins("progress knows a generator's steps once its first epoch has ended", async ({ trainer }) => {
    const reports = [];
    async function* slowly(epoch) {
      for (const batch of batchesOf(epoch)) yield await sleep(30).then(() => batch);
    }
    await trainer.fit(slowly, { epochs: 3, onProgress: (report) => reports.push(report) });
    assertEqual([reports[0].step, reports[0].steps], [1, Infinity], "the first report");
    assertEqual([reports.at(-1).epoch, reports.at(-1).step], [3, 9], "the last report");
    for (const { epoch, step, steps } of reports.filter(({ step }) => step > 3)) {
      assertEqual([epoch, steps], [Math.ceil(step / 3), 9]);
    }
  });

  withTwins("validationSplit sets the last share aside before shuffling", async (twins) => {
    const { model, twin, trainer, twinTrainer } = twins;
    const options = { epochs: 2, batchSize: 3 };
    const history = await trainer.fit(data, { ...options, validationSplit: 0.3 });
    assertEqual(history, await twinTrainer.fit(rows(data, 0, 7), { ...options, validation: rows(data, 7, 11) }));
    assertEqual(await model.weights(), await twin.weights());
  });

  withTwins("whatever ends fit early closes its generators, and the trainer goes on", async ({ trainer }) => {
    const reason = new Error("stop");
    let open = 0;
    /** Calls `interrupt` after its first batch, and then yields what that gives, for ever. */
    const interrupted = (interrupt) =>
      function* () {
        open += 1;
        try {
          yield data;
          for (;;) yield interrupt() ?? data;
        } finally {
          open -= 1;
        }
      };
    const fail = () => {
      throw reason;
    };
    const validation = interrupted(fail);
    const controller = new AbortController();
    const abort = () => controller.abort(reason);
    for (const fit of [
      () => trainer.fit(interrupted(fail), { validation }),
      () => trainer.fit(interrupted(abort), { validation, signal: controller.signal }),
      () => trainer.fit(data, { validation }),
      () => trainer.fit(data, { onEpoch: async () => fail() }),
    ]) {
      assert((await failureOf(fit)) === reason, `${fit} gave another error`);
      assertEqual(open, 0, `generators left open by ${fit}`);
    }
    const misshapen = () => ({ x: filled([2, 5], 0), y: filled([2, 1], 0) });
    await assertFails(() => trainer.fit(interrupted(misshapen), { validation }), "shape");
    assertEqual(open, 0, "generators left open by a bad batch");
    assert((await trainer.fit(data))[0].loss > 0, "the trainer no longer works");
    const spoilt = () => ({ x: data.x, y: filled([11, 1], NaN) });
    await assertFails(() => trainer.fit(interrupted(spoilt)), "diverged");
    assertEqual(open, 0, "generators left open by divergence");
  });

  withTwins("options may be inherited", async ({ trainer }) => {
    assertEqual((await trainer.fit(data, Object.create({ epochs: 3 }))).length, 3, "epochs");
  });

  withTwins("a loss keeps the default of a fourth parameter of its own", async ({ model, trainer }) => {
    const loss = (output, target, _g, scale = 2) => output.mse(target).mul(scale);
    const scaled = await model.trainer({ ...MSE, loss }).evaluate(data);
    assertNear(scaled.loss, 2 * (await trainer.evaluate(data)).loss, 1e-6);
  });

  withTwins("a last batch that is too short for the loss is refused first", async ({ model, twin }) => {
    const trainer = model.trainer({ ...MSE, loss: (output) => output.topk(4, 0).values.mean() });
    await assertFails(() => trainer.fit(data, { batchSize: 4 }), ["argument", "shape"], "topk", "8 to 10");
    assertEqual(await model.weights(), await twin.weights());
  });

  withTwins("training and validation may refill one Variable", ({ trainer }) =>
    usingAll([rlx.session({ backend })], async (session) => {
      const x = session.variable(data.x);
      const filling = (value) =>
        function* () {
          x.write(filled([11, 2], value));
          yield { x, y: data.y };
        };
      const [{ validation }] = await trainer.fit(filling(1), { validation: filling(5) });
      assertEqual(validation, await trainer.evaluate(filling(5)));
    }),
  );

  withTwins("a long epoch's loss is not lost to rounding", async ({ model }) => {
    const trainer = model.trainer({ ...MSE, loss: (output) => output.mul(0).mean().add(0.1) });
    const [{ loss }] = await trainer.fit(smallNetData("long", 30000), { batchSize: 1 });
    assertNear(loss, 0.1, 1e-6);
  });

  withTwins("options that do not go together are refused, and change nothing", async ({ model, twin, trainer }) => {
    const refuses = (source, options, ...words) =>
      assertFails(() => trainer.fit(source, options), "argument", ...words);
    await refuses(batchesOf, { batchSize: 4 }, "batchSize");
    await refuses(batchesOf, { shuffle: true }, "shuffle");
    await refuses(batchesOf, { validationSplit: 0.2 }, "validationSplit");
    await refuses(data, { validation: data, validationSplit: 0.2 }, "validationSplit");
    for (const validationSplit of [-0.1, 0.95, 1, NaN]) await refuses(data, { validationSplit }, "validationSplit");
    await refuses(data, { patience: 2 }, "patience", "validation");
    for (const patience of [-1, 1.5]) await refuses(data, { validation: data, patience }, "patience");
    await refuses(data, { onEpoch: true }, "onEpoch");
    await refuses(() => [], {}, "batch");
    await refuses(data, { validation: () => [] }, "validation");
    await refuses(() => data, {}, "iterable");
    await refuses(batchesOf(1), {}, "function");
    await refuses(SOURCES["a generator"](1), {}, "function");
    await assertFails(() => trainer.evaluate(() => []), "argument", "batch");
    assertEqual(await model.weights(), await twin.weights());
  });
}
