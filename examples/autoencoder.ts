// A convolutional autoencoder: squeezes each 28×28 digit into 4×7×7 values, and draws it again from those.
import Rlx, { type Backend, type Layers, type Tensor, type Value } from "rlx";

function autoencoder(x: Value, nn: Layers): Value {
  const halve = { stride: 2, padding: 1 };
  x = nn.conv2d("encode1", x, 8, 3, halve).leakyRelu(0.1);
  const code = nn.conv2d("encode2", x, 4, 3, halve);
  x = nn.convTranspose2d("decode1", code, 8, 4, halve).leakyRelu(0.1);
  return nn.convTranspose2d("decode2", x, 1, 4, halve);
}

/** `digits` is [count, 1, 28, 28], from 0 to 1. */
export async function trainAutoencoder(digits: Tensor, options: { backend?: Backend; epochs?: number } = {}) {
  const { backend, epochs = 5 } = options;
  const rlx = await Rlx.init();
  using model = rlx.model(autoencoder, { input: [1, 28, 28], backend, seed: 1 });
  const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr: 0.01 });
  const data = { x: digits, y: digits };

  const before = await trainer.evaluate(data);
  await trainer.fit(data, { epochs, batchSize: 16 });
  const after = await trainer.evaluate(data);
  return { before: before.loss, after: after.loss, copies: await model.predict(digits) };
}
