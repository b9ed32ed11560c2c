// The programs of examples/ at a small size. examples.test.mjs compiles them into /compiled/.
import { assert, assertDiffers, assertEqual, assertNear } from "../support/assert.js";
import { f32, using } from "../support/graphs.js";
import { loadMnist } from "../support/mnist.js";
import { chooser, floats, uniform } from "../support/seeded.js";
import { filesOf, tasks } from "../support/tiny-hub.js";

const example = (name) => import(`/compiled/${name}.js`);
const meanOf = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const spreadOf = (values) => Math.sqrt(Math.max(meanOf(values.map((value) => value ** 2)) - meanOf(values) ** 2, 0));

/** A seeded stand-in for Math.random. */
function randomOf(key) {
  const at = uniform(key);
  let index = 0;
  return () => at(index++);
}

/** Each digit turned by `angle`, one way and the other in turn, to the nearest pixel. */
function turned({ data, shape }, angle) {
  const pixelAt = (_, i) => {
    const digit = Math.floor(i / 784);
    const [x, y] = [(i % 28) - 13.5, (Math.floor(i / 28) % 28) - 13.5];
    const [cos, sin] = [Math.cos(angle), Math.sin(digit % 2 ? angle : -angle)];
    const [column, row] = [x * cos - y * sin, x * sin + y * cos].map((place) => Math.round(place + 13.5));
    return Math.min(column, row) < 0 || Math.max(column, row) > 27 ? 0 : data[digit * 784 + row * 28 + column];
  };
  return { data: data.map(pixelAt), shape };
}

/** Three rows of three squares, from the top left to the goal at the bottom right. Square 4 is a hole. */
const LAKE = {
  states: 9,
  actions: 4,
  play(state, action) {
    const row = Math.floor(state / 3) + [-1, 1, 0, 0][action];
    const column = (state % 3) + [0, 0, -1, 1][action];
    const next = Math.min(row, column) < 0 || Math.max(row, column) > 2 ? state : 3 * row + column;
    return { next, reward: { 4: -1, 8: 1 }[next] ?? 0, done: next === 4 || next === 8 };
  },
};

export default function (test, { rlx, backend }) {
  test("regression", async () => {
    const { error } = await (await example("regression")).fitCurve({ backend, epochs: 30 });
    assert(error < 0.01, `the mean squared error is ${error}; a constant gets 0.5`);
    return error;
  });

  test("embedding-pairs", async () => {
    const pairs = [
      ["cat", "on"],
      ["dog", "a"],
      ["river", "sat"],
      ["the", "cafe"],
    ];
    const found = async (files) =>
      using(await rlx.loadTextModel(files, { backend: "cpu" }), async (model) => {
        const { data, shape } = await model.embed(pairs.flat());
        const vector = (at) => data.subarray(at * shape[1], (at + 1) * shape[1]);
        const cosine = (a, b) => vector(a).reduce((sum, x, i) => sum + x * vector(b)[i], 0);
        const cosines = pairs.map((_, question) => pairs.map((_, answer) => cosine(2 * question, 2 * answer + 1)));
        return cosines.map((row) => row.indexOf(Math.max(...row)));
      });
    const files = filesOf(tasks["embed: older flags"].info);
    const { tuneOnPairs } = await example("embedding-pairs");
    assertDiffers(await found(files), [0, 1, 2, 3], "each question's nearest answer, before");
    assertEqual(await found(await tuneOnPairs(files, pairs, { backend, epochs: 30, lr: 0.005 })), [0, 1, 2, 3]);
  });

  test("autoencoder", async () => {
    const { x } = await loadMnist("t10k", 256);
    const { before, after, copies } = await (await example("autoencoder")).trainAutoencoder(x, { backend, epochs: 5 });
    assertEqual(copies.shape, x.shape);
    assert(after < 0.03, `the mean squared error went from ${before} to ${after}; the mean digit gets 0.06`);
    return after;
  });

  test("transformer", async () => {
    const line = "the quick brown fox jumps over the lazy dog. ";
    const { trainTransformer } = await example("transformer");
    const options = { backend, epochs: 5, context: 12, width: 24 };
    const { loss, text } = await trainTransformer(line.repeat(4), "the quick brown", 30, options);
    assertEqual(text, line);
    return loss;
  });

  test("tabular", async () => {
    const { below, pick } = chooser("customers");
    const customers = Array.from({ length: 640 }, () => {
      const customer = { plan: pick(["basic", "family", "business"]), months: below(60), complaints: below(10) };
      const tolerance = { basic: 1, family: 5, business: 8 }[customer.plan] + customer.months / 20;
      return { ...customer, left: customer.complaints > tolerance };
    });
    const { validation, logits } = await (await example("tabular")).trainTabular(customers, { backend, epochs: 8 });
    assertEqual(logits.shape, [640, 2]);
    assert(validation.accuracy > 0.9, `the accuracy is ${validation.accuracy}; without the plan, 0.8 is the most`);
    return validation.accuracy;
  });

  test("forecaster", async () => {
    const wave = Array.from({ length: 87 }, (_, time) => Math.sin(time / 2));
    const next = await (await example("forecaster")).forecast(wave.slice(0, -4), 4, { backend, epochs: 12 });
    assertNear(next, wave.slice(-4), 0.2, "the forecast");
    return Math.max(...next.map((value, i) => Math.abs(value - wave.at(i - 4))));
  });

  test("vae", async () => {
    const { x } = await loadMnist("t10k", 256);
    const { loss, drawn } = await (await example("vae")).trainVae(x, { backend, epochs: 15 });
    assertEqual(drawn.shape, [64, 1, 28, 28]);
    assert(loss < 175, `the loss is ${loss} nats; the mean digit gets 195`);
    assertNear(meanOf(drawn.data), meanOf(x.data), 0.06, "the ink in the drawn digits");
    const centres = drawn.data.filter((_, i) => i % 784 === 14 * 28 + 14);
    assert(spreadOf(centres) > 0.1, `the drawn digits are alike: their centres spread by ${spreadOf(centres)}`);
    return [loss, meanOf(drawn.data), meanOf(x.data), spreadOf(centres)];
  });

  test("gan", async () => {
    const random = randomOf("points");
    const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
    const point = () => [2 + normal(), -1 + normal() / 2];
    const sample = (count) => f32(Array.from({ length: count }, point).flat(), [count, 2]);
    const { data } = await (await example("gan")).trainGan(sample, { backend, steps: 300 });
    const axes = [0, 1].map((axis) => data.filter((_, i) => i % 2 === axis));
    const found = [...axes.map(meanOf), ...axes.map(spreadOf)];
    assertNear(found, [2, -1, 1, 0.5], 0.25, "the means and spreads");
    return found;
  });

  test("dqn", async () => {
    const policy = await (await example("dqn")).trainDqn(LAKE, { backend, steps: 400, random: randomOf("moves") });
    const path = [0];
    for (let move = 0; move < 4; move++) path.push(LAKE.play(path[move], policy[path[move]]).next);
    assert(path[4] === 8 && !path.includes(4), `the path is ${path}`);
  });

  test("augmentation", async () => {
    const [train, { x, y }] = [await loadMnist("train", 1024), await loadMnist("t10k", 256)];
    const { trainAugmented } = await example("augmentation");
    const test = { x: turned(x, 0.7), y };
    const { accuracy } = await trainAugmented(train, test, { backend, epochs: 3, angle: 0.9 });
    const upright = await trainAugmented(train, test, { backend: "cpu", epochs: 3, angle: 0 });
    const found = `${accuracy} on turned digits, and ${upright.accuracy} without augmentation`;
    assert(accuracy > 0.7 && accuracy > upright.accuracy + 0.15, `the accuracy is ${found}`);
    return found;
  });

  test("early stopping", async () => {
    const noisy = (key, count) => {
      const x = floats(`${key}/x`, [count, 8]);
      const y = floats(`${key}/noise`, [count, 1]);
      return { x, y: { ...y, data: y.data.map((noise, i) => noise + 2 * x.data[8 * i]) } };
    };
    const { fitUntilWorse } = await example("early-stopping");
    const { losses, kept } = await fitUntilWorse(noisy("train", 64), noisy("validation", 256), { backend });
    assertEqual(kept, Math.min(...losses), "the loss of the weights kept");
    assertEqual(losses.length, losses.indexOf(kept) + 1 + 10, "epochs");
    assert(kept < 0.6, `the validation loss is ${kept}; the noise is 0.33 of it, and a constant gets 1.67`);
    return [kept, losses.length];
  });
}
