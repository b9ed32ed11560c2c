// One epoch on real digits. PyTorch reaches 97.6% this way.
import { assert } from "../support/assert.js";
import { using } from "../support/graphs.js";
import { loadMnist } from "../support/mnist.js";

export default function (test, { rlx, backend, query }) {
  test("mnist-cnn reaches 97% in one epoch", () =>
    using(rlx.model("mnist-cnn", { backend, seed: Number(query.get("seed") ?? 0) }), async (model) => {
      const [train, validation] = [await loadMnist("train", 60000), await loadMnist("t10k", 10000)];
      const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 3e-3 });
      const started = performance.now();
      const [{ loss }] = await trainer.fit(train, { batchSize: 64 });
      const epochMs = Math.round(performance.now() - started);
      const { accuracy } = await trainer.evaluate(validation);
      assert(accuracy >= 0.97, `test accuracy is ${accuracy}`);
      return { accuracy, loss, epochMs };
    }));
}
