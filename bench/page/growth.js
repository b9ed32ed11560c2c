// Work of a given size, for the rows that check how time and memory grow. Each function sets it up and runs it once.
import { uniform } from "./workloads.js";

async function firstStep(model, x, y) {
  const trainer = model.trainer({ loss: "mse", optimizer: "adam", lr: 1e-3 });
  await trainer.step(x, y);
  return [await trainer.loss()];
}

export const GROWTH = {
  /** An LSTM that the user has unrolled, over `size` steps. */
  unrolled(rlx, options, size) {
    const forward = (x, nn) => {
      let hidden = nn.g.full([x.shape[0], 32], 0);
      let cell = hidden;
      for (let t = 0; t < size; t++) {
        const gates = nn.linear("i", x.slice(1, t, t + 1).squeeze(1), 128).add(nn.linear("h", hidden, 128));
        const [input, forget, fresh, output] = [0, 32, 64, 96].map((start) => gates.slice(1, start, start + 32));
        cell = forget.sigmoid().mul(cell).add(input.sigmoid().mul(fresh.tanh()));
        hidden = output.sigmoid().mul(cell.tanh());
      }
      return nn.linear("head", hidden, 1);
    };
    return firstStep(
      rlx.model(forward, { ...options, input: [size, 8] }),
      uniform([8, size, 8], 0),
      uniform([8, 1], 1),
    );
  },

  residual(rlx, options, size) {
    const forward = (x, nn) => {
      for (let i = 0; i < size; i++)
        x = x.add(
          nn
            .linear(`fc${i}`, nn.layerNorm(`norm${i}`, x), 16)
            .relu()
            .mul(0.01),
        );
      return x;
    };
    return firstStep(rlx.model(forward, { ...options, input: [16] }), uniform([4, 16], 0), uniform([4, 16], 1));
  },

  async stack(rlx, options, size) {
    const program = rlx.session(options).compile(({ x }, g) => {
      const y = g.stack(Array.from({ length: size }, (_, i) => x.add(i).sin()));
      return { slope: g.grad(y.square().mean(), [x])[0] };
    });
    return (await program.run({ x: uniform([8], 0) })).slope.data;
  },

  /** `size` nodes, of which a third are batch norms. */
  async onnx(rlx, options, size) {
    const model = await rlx.loadOnnx(new URL(`models/deep-${size}.onnx`, location.href), { ...options, cache: false });
    return (await model.run({ input: uniform([1, 4, 4, 4], 0) }))[model.outputs[0].name].data;
  },

  /** The gradient of a max pool whose window is half the side of a picture of `size` pixels. */
  async pool(rlx, options, size) {
    const side = 2 * Math.round(Math.sqrt(size) / 2);
    const program = rlx.session(options).compile(({ x }, g) => ({
      total: g.grad(x.maxPool2d(side / 2).sum(), [x])[0].sum(),
    }));
    return (await program.run({ x: uniform([1, 1, side, side], 0) })).total.data;
  },

  /** Causal attention over each of `size` lengths in turn, of which the last is 1,240. */
  async lengths(rlx, options, size) {
    const program = rlx.session(options).compile(({ q }) => ({ y: q.attention(q, q, { causal: true }).mean() }));
    let results;
    for (let length = 1241 - size; length <= 1240; length++)
      results = await program.run({ q: uniform([1, 12, length, 4], 0) });
    // Kept, so that its memory is counted.
    globalThis.grown = program;
    return results.y.data;
  },
};

/** A prediction against 20,000 classes' vectors, which it must first normalise, or which are ready. */
export function cosineHead(rlx, options, normalises) {
  const forward = (x, nn) => {
    const w = nn.param("w", [20000, 128], { std: 1 });
    return x.matmul((normalises ? w.div(w.square().sum(1, true).sqrt()) : w).transpose(0, 1)).max(1);
  };
  const model = rlx.model(forward, { ...options, input: [128] });
  const x = uniform([500, 128], 0);
  return async () => (await model.predict(x)).data;
}
