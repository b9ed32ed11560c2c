// An adapter's trainer is an ordinary one: schedules, accumulation, validation, aborting and checkpoints.
import { ADAMW, ADAPTERS, BATCHES, F32, assertLosses, filesOf, lossesOf } from "../../support/adapters.js";
import { assert, assertDiffers, assertEqual, assertFails, assertNear, failureOf } from "../../support/assert.js";
import { i32 } from "../../support/graphs.js";
import { languageAnswers } from "../../support/language-answers.js";

const { losses, scheduled, untrained } = ADAPTERS.llama.tensors;
const SCHEDULED = { ...ADAMW, accumulate: 2, lr: (update) => (2 * ADAMW.lr) / (1 + update), clipNorm: 1 };
const sum = (values) => values.reduce((a, b) => a + b);
/** A row's first label follows no token. */
const LEARNT = BATCHES.map(({ y }) => y.data.filter((label, at) => label >= 0 && at % y.shape[1] > 0).length);
const meanOverTokens = (values) => sum(LEARNT.map((count, at) => count * values[at])) / sum(LEARNT);

export default function (test, context) {
  const { withModel } = languageAnswers(context);
  const withAdapter = (body, settings) =>
    withModel("llama/", F32, async (model) => body(await model.loadAdapter(filesOf("llama", settings)), model));
  const testAdapter = (name, body) => test(name, () => withAdapter(body));

  testAdapter("a schedule, accumulation and clipping follow PEFT", async (adapter) =>
    assertLosses(await lossesOf(adapter.trainer(SCHEDULED)), scheduled),
  );

  testAdapter("evaluate gives the mean over the learnt tokens", async (adapter) => {
    const { loss } = await adapter.trainer(ADAMW).evaluate(() => BATCHES);
    assertNear(loss, meanOverTokens(untrained.data), 1e-4);
  });

  testAdapter("fit gives each epoch's mean over the learnt tokens, and validates", async (adapter) => {
    const trainer = adapter.trainer(ADAMW);
    const history = await trainer.fit(() => BATCHES, { epochs: 5, validation: () => BATCHES });
    history.forEach(({ loss }, at) => assertNear(loss, meanOverTokens(losses.data.subarray(4 * at)), 1e-3, "loss"));
    assertEqual(history.at(-1).validation, await trainer.evaluate(() => BATCHES));
  });

  testAdapter("fit takes a dataset", async (adapter) => {
    const [{ loss }] = await adapter.trainer(ADAMW).fit(BATCHES[0], { batchSize: 3 });
    assertNear(loss, losses.data[0], 1e-4);
  });

  testAdapter("patience stops, and restores the best weights", async (adapter, model) => {
    const trainer = adapter.trainer(ADAMW);
    const snapshot = async () => [await adapter.weights(), await model.generate([5, 6, 7, 8], { maxTokens: 12 })];
    const snapshots = [];
    const onEpoch = async ({ epoch }) => {
      snapshots[epoch] = await snapshot();
      // So large a rate spoils the weights.
      if (epoch === 2) trainer.lr = 0.5;
    };
    const history = await trainer.fit(() => BATCHES, { epochs: 9, validation: () => BATCHES, patience: 1, onEpoch });
    assertEqual(history.length, 3, "epochs");
    assertEqual(await snapshot(), snapshots[2]);
  });

  testAdapter("an abort keeps what was learnt, and training goes on from there", async (adapter) => {
    const [trainer, controller] = [adapter.trainer(ADAMW), new AbortController()];
    const onEpoch = ({ epoch }) => epoch === 2 && controller.abort();
    const error = await failureOf(() => trainer.fit(() => BATCHES, { epochs: 5, signal: controller.signal, onEpoch }));
    assert(error === controller.signal.reason, `not the signal's reason: ${error}`);
    assertNear(await lossesOf(trainer, { from: 8 }), losses.data.subarray(8), 1e-3, "the later losses");
  });

  test("a checkpoint between two updates resumes in another model, with its dropout", async () => {
    const dropping = { lora_dropout: 0.2 };
    const [checkpoint, expected] = await withAdapter(async (adapter) => {
      const trainer = adapter.trainer(SCHEDULED);
      await lossesOf(trainer, { to: 7 });
      return [await trainer.save(), await lossesOf(trainer, { from: 7 })];
    }, dropping);
    await withAdapter(async (adapter) => {
      const trainer = adapter.trainer(SCHEDULED);
      await trainer.load(checkpoint);
      assertEqual(await lossesOf(trainer, { from: 7 }), expected);
      const weights = sum(Object.values(await adapter.weights()).map(({ data }) => data.byteLength));
      assert(checkpoint.length < 6 * weights, `${checkpoint.length} bytes, for an adapter of ${weights}`);
    }, dropping);
  });

  testAdapter("a checkpoint of another rank is refused", async (adapter, model) => {
    const checkpoint = await model.addAdapter({ rank: 2, targets: "all-linear" }).trainer(ADAMW).save();
    const trainer = adapter.trainer(ADAMW);
    await assertFails(() => trainer.load(checkpoint), ["shape", "format"], "lora_");
    assertLosses(await lossesOf(trainer), losses);
  });

  testAdapter("trainable chooses by PEFT's names", async (adapter) => {
    const before = await adapter.weights();
    const trainable = (name) => name.endsWith("q_proj.lora_B.weight");
    await lossesOf(adapter.trainer({ ...ADAMW, trainable }), { to: 1 });
    for (const [name, tensor] of Object.entries(await adapter.weights())) {
      (trainable(name) ? assertDiffers : assertEqual)(tensor, before[name], name);
    }
  });

  testAdapter("a batch with nothing to learn does not spoil the weights", async (adapter) => {
    const [{ x, y }, before] = [BATCHES[0], await adapter.weights()];
    await adapter.trainer({ optimizer: "sgd", lr: 1 }).step(x, { ...y, data: y.data.map(() => -100) });
    assertEqual(await adapter.weights(), before);
  });

  testAdapter("bad options and batches are refused, and change nothing", async (adapter, model) => {
    await assertFails(() => adapter.trainer({ ...ADAMW, loss: "mse" }), "argument", "loss");
    await assertFails(() => adapter.trainer({ ...ADAMW, recompute: "yes" }), "argument", "recompute");
    const [trainer, { x, y }] = [adapter.trainer(ADAMW), BATCHES[0]];
    const changed = (tensor, value) => ({ ...tensor, data: tensor.data.with(5, value) });
    const long = i32(Array(model.contextLength + 1).fill(5), [1, model.contextLength + 1]);
    const batches = [[x], [x, { ...y, shape: [2, 24] }], [changed(x, 288), y], [x, changed(y, 288)], [long, long]];
    for (const batch of batches) await assertFails(() => trainer.step(...batch), ["argument", "shape", "limit"]);
    assertLosses(await lossesOf(trainer), losses);
  });
}
