// The programs of examples/ at a small size. examples.test.mjs compiles them into /compiled/.
import { assert, assertEqual } from "../support/assert.js";
import { loadMnist } from "../support/mnist.js";

const example = (name) => import(`/compiled/${name}.js`);

export default function (test, { backend }) {
  test("regression", async () => {
    const { error } = await (await example("regression")).fitCurve({ backend, epochs: 30 });
    assert(error < 0.01, `the mean squared error is ${error}; a constant gets 0.5`);
    return error;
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
}
