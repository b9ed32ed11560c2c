// Models of real size to train, with their batches. host/torch_models.py is the same work in PyTorch.
import { integers, uniform } from "./workloads.js";

const GPT = { layers: 6, width: 384, heads: 6, words: 8192 };

export const ADAMW = { optimizer: "adamw", lr: 1e-4, weightDecay: 0.01 };

function gpt(tokens, nn) {
  const { layers, width, heads, words } = GPT;
  const [batch, length] = tokens.shape;
  let x = nn.embedding("words", tokens, words, width).add(nn.param("places", [length, width]));
  for (let i = 0; i < layers; i++) {
    const linear = (name, input, features) => nn.linear(`blocks.${i}.${name}`, input, features);
    const normed = nn.layerNorm(`blocks.${i}.first_norm`, x);
    const [q, k, v] = ["query", "key", "value"].map((name) =>
      linear(name, normed, width).reshape([batch, length, heads, -1]).transpose(1, 2),
    );
    const mixed = q.attention(k, v, { causal: true }).transpose(1, 2).reshape([batch, length, width]);
    x = x.add(linear("out", mixed, width));
    const hidden = linear("up", nn.layerNorm(`blocks.${i}.second_norm`, x), 4 * width).gelu();
    x = x.add(linear("down", hidden, width));
  }
  return nn.linear("head", nn.layerNorm("last_norm", x), words);
}

/** Each resolves to a model with the weights that host/models.py wrote, and a batch. */
export const REAL = {
  /** `size` is BATCHxLENGTH. */
  async gpt(rlx, options, size) {
    const [batch, length] = size.split("x").map(Number);
    const model = rlx.model(gpt, { ...options, input: [length], dtype: "i32" });
    const response = await fetch(`models/gpt-${length}.safetensors`);
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
    await model.load(new Uint8Array(await response.arrayBuffer()));
    const tokens = (seed) => ({ shape: [batch, length], data: integers(batch * length, seed, GPT.words) });
    return { model, x: tokens(1), labels: tokens(2) };
  },

  async resnet18(rlx, options, size) {
    const batch = Number(size);
    const model = await rlx.loadResNet(new URL("models/resnet18/", location.href), { ...options, cache: false });
    return { model, x: uniform([batch, 3, 224, 224], 1), labels: { shape: [batch], data: integers(batch, 2, 1000) } };
  },
};
