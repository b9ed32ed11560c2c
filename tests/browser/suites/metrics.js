// The loss and accuracy of an epoch and of `evaluate` are those of all the data, however it is cut into batches.
import { assertEqual, assertNear } from "../support/assert.js";
import { f32, i32, rows, using } from "../support/graphs.js";
import { floats, integers } from "../support/seeded.js";

const CLASSES = 3;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const argmax = (values) => values.indexOf(Math.max(...values));
const termOf = ({ data }, index) => [...data.subarray(index * CLASSES, (index + 1) * CLASSES)];

function surprises(logits) {
  const total = Math.log(sum(logits.map(Math.exp)));
  return logits.map((logit) => total - logit);
}

/** PyTorch's mean cross-entropy and the share of right answers, over every term of the batches. */
function expectedMetrics(batches, { classWeights = [1, 1, 1], labelSmoothing = 0 } = {}) {
  const terms = batches.flatMap(({ x, y }) => [...y.data].map((label, i) => ({ label, logits: termOf(x, i) })));
  const counted = terms.filter(({ label }) => label !== -100);
  const losses = counted.map(({ label, logits }) => {
    const weighted = surprises(logits).map((surprise, i) => surprise * classWeights[i]);
    return (1 - labelSmoothing) * weighted[label] + (labelSmoothing * sum(weighted)) / CLASSES;
  });
  return {
    loss: sum(losses) / sum(counted.map(({ label }) => classWeights[label])),
    accuracy: counted.filter(({ label, logits }) => argmax(logits) === label).length / counted.length,
  };
}

function assertMetrics(actual, expected, label) {
  assertNear([actual.loss, actual.accuracy], [expected.loss, expected.accuracy], 1e-5, label);
}

/** About a quarter of the labels are ignored. */
function labelled(key, count, length) {
  const y = integers(`${key}/y`, [count, length], -1, CLASSES);
  y.data = y.data.map((label) => (label < 0 ? -100 : label));
  return { x: floats(`${key}/x`, [count, length, CLASSES], -3, 3), y };
}

export default function (test, { rlx, backend }) {
  /** The model gives its input back, and a rate of 0 keeps it so. */
  const withTrainer = (name, options, body) =>
    test(name, () =>
      using(
        rlx.model((x, nn) => x.add(nn.param("shift", [CLASSES])), { input: ["length", CLASSES], backend }),
        (model) => body(model.trainer({ optimizer: "sgd", lr: 0, ...options }), model),
      ),
    );
  const weighted = { loss: "crossEntropy", classWeights: [0.25, 1, 5], labelSmoothing: 0.1 };

  withTrainer("class weights and ignored labels, in a Dataset", weighted, async (trainer) => {
    const [data, validation] = [labelled("data", 11, 2), labelled("validation", 2501, 2)];
    const history = await trainer.fit(data, { epochs: 2, batchSize: 4, validation });
    for (const epoch of history) {
      assertMetrics(epoch, expectedMetrics([data], weighted), "the epoch");
      assertMetrics(epoch.validation, expectedMetrics([validation], weighted), "validation");
    }
  });

  withTrainer("batches of different sizes and lengths, from a generator", { loss: "crossEntropy" }, async (trainer) => {
    const batches = [labelled("short", 4, 2), labelled("long", 1, 30)];
    const [epoch] = await trainer.fit(() => batches);
    assertMetrics(epoch, expectedMetrics(batches), "the epoch");
    assertMetrics(await trainer.evaluate(() => batches), expectedMetrics(batches), "evaluate");
  });

  withTrainer("a batch whose labels are all ignored adds nothing", { loss: "crossEntropy" }, async (trainer, model) => {
    const counted = labelled("short", 4, 2);
    const batches = [{ x: counted.x, y: i32(Array(8).fill(-100), [4, 2]) }, counted];
    const [epoch] = await trainer.fit(() => batches);
    assertMetrics(epoch, expectedMetrics([counted]), "the epoch");
    assertMetrics(await trainer.evaluate(() => batches), expectedMetrics([counted]), "evaluate");
    assertEqual((await model.weights()).shift, f32([0, 0, 0]));
  });

  withTrainer("probabilities as labels", { loss: "crossEntropy" }, async (trainer) => {
    const x = floats("soft/x", [3, 1, CLASSES], -3, 3);
    const y = f32([0.5, 0.25, 0.25, 0.125, 0.75, 0.125, 0, 0.375, 0.625], [3, 1, CLASSES]);
    const terms = [0, 1, 2].map((i) => ({ logits: termOf(x, i), shares: termOf(y, i) }));
    const expected = {
      loss: sum(terms.map(({ logits, shares }) => sum(surprises(logits).map((value, i) => value * shares[i])))) / 3,
      accuracy: terms.filter(({ logits, shares }) => argmax(logits) === argmax(shares)).length / 3,
    };
    assertMetrics((await trainer.fit({ x, y }, { batchSize: 2 }))[0], expected, "the epoch");
    assertMetrics(await trainer.evaluate({ x, y }), expected, "evaluate");
  });

  const uneven = [floats("short", [4, 2, CLASSES], 0, 1), floats("long", [1, 30, CLASSES], 2, 3)];
  const meanOf = ({ data }) => sum([...data]) / data.length;

  withTrainer("a built-in loss is the mean over the values", { loss: "l1" }, async (trainer) => {
    const batches = uneven.map((x) => ({ x, y: { ...x, data: x.data.map(() => 0) } }));
    const expected = meanOf({ data: uneven.flatMap(({ data }) => [...data]) });
    for (const metrics of [(await trainer.fit(() => batches))[0], await trainer.evaluate(() => batches)]) {
      assertNear(metrics.loss, expected, 1e-5);
      assertEqual(metrics.accuracy, undefined, "accuracy");
    }
  });

  withTrainer("a custom loss is the mean over the examples", { loss: (output) => output.mean() }, async (trainer) => {
    const batches = uneven.map((x) => ({ x }));
    const expected = (4 * meanOf(uneven[0]) + meanOf(uneven[1])) / 5;
    assertNear((await trainer.fit(() => batches))[0].loss, expected, 1e-5, "the epoch");
    assertNear((await trainer.evaluate(() => batches)).loss, expected, 1e-5, "evaluate");
  });

  withTrainer("accumulation changes no epoch's figures", { ...weighted, accumulate: 2 }, async (trainer) => {
    const data = labelled("data", 12, 2);
    const batches = [0, 4, 8].map((start) => rows(data, start, start + 4));
    for (const epoch of await trainer.fit(() => batches, { epochs: 2 })) {
      assertMetrics(epoch, expectedMetrics([data], weighted), "the epoch");
    }
  });
}
