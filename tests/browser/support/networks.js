// The twins of the PyTorch networks in tests/fixtures/make/networks.py.
import { floats, integers, weight } from "./seeded.js";

const CONV_NET_SHAPES = {
  "conv.weight": [6, 2, 3, 3],
  "norm.weight": [6],
  "norm.bias": [6],
  "norm.running_mean": [6],
  "norm.running_var": [6],
  "fc.weight": [3, 96],
  "fc.bias": [3],
};

/** With the weights that PyTorch starts from. */
export function convNet(rlx, { dropout, ...options }) {
  const model = rlx.model(
    (x, nn) => {
      x = nn.batchNorm("norm", nn.conv2d("conv", x, 6, 3, { padding: 1, bias: false }));
      x = x.relu().maxPool2d(2).flatten(1);
      return nn.linear("fc", dropout ? nn.dropout(x, dropout) : x, 3);
    },
    { input: [2, 8, 8], ...options },
  );
  const weights = Object.entries(CONV_NET_SHAPES).map(([name, shape]) => [name, weight("convnet", name, shape)]);
  model.setWeights(Object.fromEntries(weights));
  return model;
}

export function convNetBatch(step, loss = "crossEntropy", size = 6) {
  const key = `batch/${step}`;
  const y = loss === "crossEntropy" ? integers(`${key}/y`, [size], 0, 3) : floats(`${key}/y`, [size, 3], 0, 1);
  return { x: floats(`${key}/x`, [size, 2, 8, 8]), y };
}

export function everyLayer(rlx, options) {
  return rlx.model(
    (ids, nn) => {
      let x = nn.embedding("embed", ids, 11, 6).add(nn.param("position", [16, 6], "zeros"));
      x = nn.linear("mix", nn.layerNorm("ln", x, { eps: 1e-3 }), 4, { bias: false });
      x = x.transpose(1, 2).reshape([-1, 4, 4, 4]);
      x = nn.convTranspose2d("up", x, 6, 3, { stride: 2, padding: 1, outputPadding: 1, groups: 2 });
      x = nn.batchNorm("bn2", x, { eps: 1e-2, momentum: 0.3 }).gelu();
      x = nn.conv2d("down", x, 3, [3, 2], { stride: [2, 1], padding: [1, 0], dilation: [1, 2], groups: 3 }).tanh();
      return nn.linear("out", nn.batchNorm("bn1", nn.linear("hidden", x.flatten(1), 7)).silu(), 3);
    },
    { input: [16], dtype: "i32", ...options },
  );
}

/** Batch norm and a linear layer, from [2] to [1]: the least that has both weights and statistics. */
export function smallNet(rlx, options) {
  return rlx.model((x, nn) => nn.linear("fc", nn.batchNorm("norm", x), 1), { input: [2], seed: 1, ...options });
}

export const smallNetData = (key, count) => ({ x: floats(`${key}/x`, [count, 2]), y: floats(`${key}/y`, [count, 1]) });

/** Each weight's gradient, under "gradient of NAME": what one step of SGD at a rate of 1 takes from it. */
export async function gradientsOfStep(model, loss, x, y, options) {
  const before = await model.weights();
  const trainer = model.trainer({ loss, optimizer: "sgd", lr: 1, ...options });
  await trainer.step(x, y);
  const gradients = Object.entries(await model.weights()).map(([name, { data, shape }]) => [
    `gradient of ${name}`,
    { data: data.map((after, i) => before[name].data[i] - after), shape },
  ]);
  return { loss: await trainer.loss(), gradients: Object.fromEntries(gradients) };
}

/** Steps `from` up to `to` of the ConvNet batches; gives each step's loss. */
export async function trainSteps(trainer, from, to) {
  const losses = [];
  for (let step = from; step < to; step++) {
    const { x, y } = convNetBatch(step);
    await trainer.step(x, y);
    losses.push(await trainer.loss());
  }
  return losses;
}
