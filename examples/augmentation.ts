// Trains on digits that are turned afresh in every epoch. They are turned on the device, and never leave it.
import Rlx, { type Backend, type Dataset, type Graph, type Layers, type Tensor, type Value } from "rlx";

const BATCH = 32;

function classifier(x: Value, nn: Layers): Value {
  x = nn.conv2d("conv1", x, 8, 4, { stride: 2, padding: 1 }).relu();
  x = nn.conv2d("conv2", x, 16, 4, { stride: 2, padding: 1 }).relu();
  return nn.linear("out", x.flatten(1), 10);
}

/** Turns each digit by an angle of its own, of up to `most` radians either way. */
function turn(digits: Value, most: number, g: Graph): Value {
  const angle = g.uniform([digits.shape[0], 1, 1]).mul(2).sub(1).mul(most);
  const x = g.arange(28).sub(13.5).div(14);
  const y = x.unsqueeze(1);
  const across = x.mul(angle.cos()).sub(y.mul(angle.sin()));
  const down = x.mul(angle.sin()).add(y.mul(angle.cos()));
  return digits.gridSample(g.stack([across, down], -1));
}

/** `train.x` is [count, 1, 28, 28], from 0 to 1, in a random order. Gives the metrics on `test`. */
export async function trainAugmented(
  train: Record<"x" | "y", Tensor>,
  test: Dataset,
  options: { backend?: Backend; epochs?: number; angle?: number } = {},
) {
  const { backend, epochs = 5, angle = 0.5 } = options;
  const rlx = await Rlx.init();
  using model = rlx.model(classifier, { input: [1, 28, 28], backend, seed: 1 });
  using session = rlx.session({ backend: model.backend, seed: 2 });
  const augment = session.compile(({ digits }, g) => ({ turned: turn(digits, angle, g) }));

  function* batches() {
    for (let start = 0; start + BATCH <= train.y.data.length; start += BATCH) {
      const digits = { data: train.x.data.subarray(start * 784, (start + BATCH) * 784), shape: [BATCH, 1, 28, 28] };
      using x = augment.keep({ digits }).turned;
      yield { x, y: { data: train.y.data.subarray(start, start + BATCH), shape: [BATCH] } };
    }
  }
  const trainer = model.trainer({ loss: "crossEntropy", labelSmoothing: 0.1, optimizer: "adam", lr: 0.01 });
  await trainer.fit(batches, { epochs });
  return await trainer.evaluate(test);
}
