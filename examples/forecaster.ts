// An LSTM that reads a series of any length, and at each point forecasts the next few values.
import Rlx, { type Backend } from "rlx";

const WINDOW = 16;

/** Trains on short windows of `series`, and then reads all of it. Gives the `horizon` values that follow its end. */
export async function forecast(
  series: number[],
  horizon: number,
  options: { backend?: Backend; epochs?: number } = {},
) {
  const { backend, epochs = 20 } = options;
  const count = series.length - WINDOW - horizon + 1;
  const times = Array.from({ length: count * WINDOW }, (_, i) => Math.floor(i / WINDOW) + (i % WINDOW));
  const data = {
    x: { data: times.map((time) => series[time]), shape: [count, WINDOW, 1] },
    y: { data: times.flatMap((time) => series.slice(time + 1, time + 1 + horizon)), shape: [count, WINDOW, horizon] },
  };

  const rlx = await Rlx.init();
  using model = rlx.model((x, nn) => nn.linear("head", nn.lstm("lstm", x, 16).output, horizon), {
    input: ["time", 1],
    backend,
    seed: 1,
  });
  const trainer = model.trainer({ loss: "huber", optimizer: "adam", lr: 0.03, clipNorm: 1 });
  await trainer.fit(data, { epochs, batchSize: 16 });

  const forecasts = await model.predict({ data: series, shape: [1, series.length, 1] });
  return forecasts.data.slice(-horizon);
}
