// A user's program: it learns y = 2a - b, and says how that went.
import Rlx from "rlx";

export async function train(options) {
  const rlx = await Rlx.init(options);
  const x = { data: Float32Array.from({ length: 64 }, (_, i) => Math.sin(i * i)), shape: [32, 2] };
  const y = {
    data: Float32Array.from({ length: 32 }, (_, i) => 2 * x.data[2 * i] - x.data[2 * i + 1]),
    shape: [32, 1],
  };
  const model = rlx.model((input, nn) => nn.linear("fc", input, 1), { input: [2], backend: "cpu" });
  await model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.3 }).fit({ x, y }, { epochs: 60 });
  const weights = Array.from((await model.weights())["fc.weight"].data, (value) => Number(value.toFixed(2)));
  return { weights, threads: rlx.threads };
}

/** Two threads where the page allows them, whatever the machine has. */
export const inBrowser = (options) => train({ threads: globalThis.crossOriginIsolated ? 2 : 1, ...options });
