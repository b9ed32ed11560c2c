// A two-layer causal transformer that learns a text character by character, and then continues a prompt.
import Rlx, { type Backend, type Layers, type Value } from "rlx";

const HEADS = 2;

function block(name: string, x: Value, nn: Layers): Value {
  const [batch, length, width] = x.shape;
  const normed = nn.layerNorm(`${name}.norm1`, x);
  const [query, key, value] = ["query", "key", "value"].map((part) =>
    nn
      .linear(`${name}.${part}`, normed, width)
      .reshape([batch, length, HEADS, width / HEADS])
      .transpose(1, 2),
  );
  const attended = query.attention(key, value, { causal: true }).transpose(1, 2).flatten(2);
  x = x.add(nn.linear(`${name}.project`, attended, width));
  const hidden = nn.linear(`${name}.up`, nn.layerNorm(`${name}.norm2`, x), 2 * width).gelu();
  return x.add(nn.linear(`${name}.down`, hidden, width));
}

/** The prompt needs at least `context` characters, all from the text. */
export async function trainTransformer(
  text: string,
  prompt: string,
  extra: number,
  options: { backend?: Backend; epochs?: number; context?: number; width?: number } = {},
) {
  const { backend, epochs = 10, context = 32, width = 64 } = options;
  const alphabet = [...new Set(text)];
  const encode = (part: string) => [...part].map((character) => alphabet.indexOf(character));
  const ids = encode(text);
  const count = ids.length - context;
  const windows = (shift: number) => ({
    data: Array.from({ length: count }, (_, i) => ids.slice(i + shift, i + shift + context)).flat(),
    shape: [count, context],
  });

  const rlx = await Rlx.init();
  using model = rlx.model(
    (tokens, nn) => {
      let x = nn.embedding("tokens", tokens, alphabet.length, width);
      x = x.add(nn.param("positions", [context, width], { std: 0.1 }));
      for (const name of ["block1", "block2"]) x = block(name, x, nn);
      return nn.linear("head", nn.layerNorm("norm", x), alphabet.length);
    },
    { input: [context], dtype: "i32", backend, seed: 1 },
  );
  const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adamw", lr: 0.01, clipNorm: 1 });
  const history = await trainer.fit({ x: windows(0), y: windows(1) }, { epochs, batchSize: 12 });

  const written = encode(prompt);
  for (let i = 0; i < extra; i++) {
    const { data } = await model.predict({ data: written.slice(-context), shape: [1, context] });
    const next = data.subarray(-alphabet.length);
    written.push(next.indexOf(Math.max(...next)));
  }
  return { loss: history[epochs - 1].loss, text: written.map((id) => alphabet[id]).join("") };
}
