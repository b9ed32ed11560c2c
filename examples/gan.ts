// A generative adversarial network for points in the plane. Each of the two models is called inside the other's work.
import Rlx, { type Backend, type Layers, type Tensor, type Value } from "rlx";

const NOISE = 4;
const BATCH = 64;

const perceptron = (outputs: number) => (x: Value, nn: Layers) =>
  nn.linear("out", nn.linear("hidden", x, 32).leakyRelu(0.2), outputs);

/** `sample(count)` gives real points, [count, 2]. Gives a thousand made-up ones. */
export async function trainGan(sample: (count: number) => Tensor, options: { backend?: Backend; steps?: number } = {}) {
  const { backend, steps = 1000 } = options;
  const rlx = await Rlx.init();
  using session = rlx.session({ backend, seed: 1 });
  using generator = rlx.model(perceptron(2), { input: [NOISE], backend: session.backend, seed: 2 });
  using critic = rlx.model(perceptron(1), { input: [2], backend: session.backend, seed: 3 });

  const settings = { optimizer: "rmsprop", alpha: 0.9, lr: (step: number) => 0.01 * (1 - step / steps) } as const;
  const criticTrainer = critic.trainer({ ...settings, loss: "binaryCrossEntropy" });
  const generatorTrainer = generator.trainer({
    ...settings,
    loss: (points, _target, g) => critic.call(points).binaryCrossEntropy(g.full([BATCH, 1], 1)),
  });
  const mix = session.compile(({ real }, g) => {
    const noise = g.normal([BATCH, NOISE]);
    return { noise, points: g.concat([real, generator.call(noise)]) };
  });
  const isReal = { data: new Float32Array(2 * BATCH).fill(1, 0, BATCH), shape: [2 * BATCH, 1] };

  for (let step = 0; step < steps; step++) {
    const batch = mix.keep({ real: sample(BATCH) });
    using noise = batch.noise;
    using points = batch.points;
    await criticTrainer.step(points, isReal);
    await generatorTrainer.step(noise);
  }
  const generate = session.compile((_, g) => ({ points: generator.call(g.normal([1000, NOISE])) }));
  return (await generate.run()).points;
}
