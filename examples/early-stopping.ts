// A network that is too large for its data, stopped once it begins to learn the noise.
import Rlx, { type Backend, type Dataset } from "rlx";

/** `x` is [count, features] and `y` is [count, 1]. Gives each epoch's validation loss, and that of the weights kept. */
export async function fitUntilWorse(
  train: Dataset,
  validation: Dataset,
  options: { backend?: Backend; epochs?: number; patience?: number } = {},
) {
  const { backend, epochs = 1000, patience = 10 } = options;
  const rlx = await Rlx.init();
  using model = rlx.model((x, nn) => nn.linear("out", nn.linear("hidden", x, 128).relu(), 1), {
    input: train.x.shape.slice(1),
    backend,
    seed: 1,
  });
  // The rate warms up over the first ten updates.
  const lr = (step: number) => 0.01 * Math.min((step + 1) / 10, 1);
  const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr });

  const losses: number[] = [];
  await trainer.fit(train, {
    epochs,
    validation,
    patience,
    onEpoch(result) {
      losses.push(result.validation!.loss);
    },
  });
  return { losses, kept: (await trainer.evaluate(validation)).loss };
}
