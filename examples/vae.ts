// A variational autoencoder: a model with several outputs, and a loss that needs no target. Its decoder then draws.
import Rlx, { type Backend, type Layers, type Tensor, type Value } from "rlx";

const CODE = 8;

function decode(code: Value, nn: Layers): Value {
  return nn.linear("decode2", nn.linear("decode1", code, 64).relu(), 784).reshape([-1, 1, 28, 28]);
}

function vae(digits: Value, nn: Layers) {
  const hidden = nn.linear("encode1", digits.flatten(1), 64).relu();
  const [mean, logVariance] = nn.linear("encode2", hidden, 2 * CODE).chunk(2, 1);
  const code = mean.add(nn.g.normal(mean.shape).mul(logVariance.div(2).exp()));
  return { logits: decode(code, nn), mean, logVariance };
}

/** `digits` is [count, 1, 28, 28], from 0 to 1. The loss is in nats for each digit. */
export async function trainVae(digits: Tensor, options: { backend?: Backend; epochs?: number } = {}) {
  const { backend, epochs = 10 } = options;
  const rlx = await Rlx.init();
  using model = rlx.model(vae, { input: [1, 28, 28], backend, seed: 1 });
  const trainer = model.trainer({
    loss({ logits, mean, logVariance }, _target, _g, input) {
      const reconstruction = logits.binaryCrossEntropy(input, { reduction: "sum" });
      const divergence = mean.square().add(logVariance.expm1()).sub(logVariance).sum().div(2);
      return reconstruction.add(divergence).div(input.shape[0]);
    },
    optimizer: "adam",
    lr: 0.005,
  });
  const history = await trainer.fit({ x: digits }, { epochs });

  using decoder = rlx.model(decode, { input: [CODE], backend: model.backend });
  await decoder.load(await model.save(), { strict: false });
  using session = rlx.session({ backend: model.backend });
  const draw = session.compile((_, g) => ({ drawn: decoder.call(g.normal([64, CODE])).sigmoid() }));
  return { loss: history[epochs - 1].loss, drawn: (await draw.run()).drawn };
}
