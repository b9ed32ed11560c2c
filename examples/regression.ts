// Fits a small network to a sine wave.
import Rlx, { type Backend } from "rlx";

export async function fitCurve({ backend, epochs = 100 }: { backend?: Backend; epochs?: number } = {}) {
  const xs = Float32Array.from({ length: 256 }, (_, i) => (i / 128 - 1) * Math.PI);
  const data = { x: { data: xs, shape: [256, 1] }, y: { data: xs.map(Math.sin), shape: [256, 1] } };

  const rlx = await Rlx.init();
  using model = rlx.model(
    (x, nn) => {
      x = nn.linear("hidden1", x, 32).tanh();
      x = nn.linear("hidden2", x, 32).tanh();
      return nn.linear("out", x, 1);
    },
    { input: [1], backend, seed: 1 },
  );
  const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr: 0.01 });
  await trainer.fit(data, { epochs, batchSize: 64 });

  const { loss } = await trainer.evaluate(data);
  return { error: loss, curve: await model.predict(data.x) };
}
