// Attention against PyTorch, at sizes that cross the edges of tiles (64) and of WebGL's blocks (128), and its dropout.
// tests/fixtures/make/attention.py describes the cases, and makes the same inputs.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertAllMatch, loadExpected } from "../support/expected.js";
import { f32, filled, mapValues, parseExplanation, runner, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { floats, integers, sizeOf } from "../support/seeded.js";
import { fewerOnSoftware } from "../support/selection.js";

/** These need few shaders between them. */
const ON_SOFTWARE = [
  /of width (5|64|136)$|^wider values|^scores in the hundreds/,
  /^causal, more|^grouped heads|^causal, after/,
  /^rows hidden by -Infinity|^rows of -1e9|^rows of the lowest|^a tile of -Infinity/,
  /^NaN|^a mask that groups|^no queries|^causal dropout/,
];

/** The axes that each layout stores in the other order. */
const SWAPS = { tokens: [-2, -3], packed: [-2, -3], columns: [-1, -2] };

const wholes = (key, shape, low, high) => f32(integers(key, shape, low, high).data, shape);
const rowOf = ({ data, shape }, row) => data.subarray(row * shape.at(-1), (row + 1) * shape.at(-1));

function makeMask(key, { dtype, shape, fill, rows, padding }, isWhole) {
  const added = () => (isWhole ? wholes(key, shape, 1, 4) : floats(key, shape, -2, 2));
  const mask = dtype === "i32" ? integers(key, shape, 1, 4) : added();
  if (dtype === "f32" && fill === null) return mask;
  const [keys, queries = 1] = shape.toReversed();
  integers(`${key}/hidden`, shape, 0, 3).data.forEach((draw, at) => {
    if (draw === 0 || at % keys < padding || rows.includes(Math.floor(at / keys) % queries)) {
      mask.data[at] = Number(fill ?? 0);
    }
  });
  return mask;
}

function makeInputs(name, { q, k, v = k, mask, layout, whole }) {
  const operand = (shape, part) =>
    whole && part !== "v"
      ? wholes(`${name}/${part}`, shape, -whole, whole + 1)
      : floats(`${name}/${part}`, shape, -2, 2);
  const stored = (shape) => {
    const [a, b] = SWAPS[layout] ?? [0, 0];
    return shape.with(a, shape.at(b)).with(b, shape.at(a));
  };
  const shapes = layout === "packed" ? { qkv: stored(q).toSpliced(2, 0, 3) } : mapValues({ q, k, v }, stored);
  const operands = mapValues(shapes, operand);
  return mask ? { ...operands, mask: makeMask(`${name}/mask`, mask, whole) } : operands;
}

function attend({ q, k, v, qkv, mask }, { layout, causal, scale }) {
  const stored = qkv ? qkv.chunk(3, 2).map((part) => part.squeeze(2)) : [q, k, v];
  const [query, key, value] = stored.map((x) => (SWAPS[layout] ? x.transpose(...SWAPS[layout]) : x));
  return query.attention(key, value, { mask, causal, scale });
}

/** The gradients by the inputs that `names` lists, each under its name after `prefix`. */
function gradients(g, loss, inputs, names, prefix = "d") {
  const variables = names.map((name) => inputs[name]);
  return Object.fromEntries(g.grad(loss, variables).map((gradient, at) => [prefix + names[at], gradient]));
}

/** A traced function that gives `y = forward(inputs)`, and its gradients along the input `cotangent`. */
const differentiated = (forward, names) => (inputs, g) => {
  const y = forward(inputs);
  return { y, ...gradients(g, y.mul(inputs.cotangent).sum(), inputs, names) };
};

/**
 * Attention and its gradients in f64, for [heads, length, width] with grouped heads and one added mask of
 * [queries, keys]. `factor(head, query, key)` multiplies a probability.
 */
function reference({ q, k, v, mask, cotangent }, causal, factor) {
  const [[heads, queries, width], [groups, keys]] = [q.shape, k.shape];
  const sums = mapValues({ y: cotangent, dq: q, dk: k, dv: v, dmask: mask }, ({ shape }) => ({
    data: new Float64Array(sizeOf(shape)),
    shape,
  }));
  const dot = (a, b) => a.reduce((sum, x, at) => sum + x * b[at], 0);
  const addTo = (row, times, other) => other.forEach((x, at) => (row[at] += times * x));
  const scale = 1 / Math.sqrt(width);
  for (let row = 0; row < heads * queries; row++) {
    const [head, query] = [Math.floor(row / queries), row % queries];
    const first = Math.floor(head / (heads / groups)) * keys;
    const visible = Array.from({ length: causal ? Math.min(query + 1, keys) : keys }, (_, key) => key);
    const weights = visible.map((key) =>
      Math.exp(scale * dot(rowOf(q, row), rowOf(k, first + key)) + rowOf(mask, query)[key]),
    );
    const total = weights.reduce((a, b) => a + b);
    const shares = weights.map((weight) => weight / total);
    const slopes = visible.map((key) => factor(head, query, key) * dot(rowOf(cotangent, row), rowOf(v, first + key)));
    const mean = dot(shares, slopes);
    for (const key of visible) {
      const [kept, byScore] = [shares[key] * factor(head, query, key), shares[key] * (slopes[key] - mean)];
      addTo(rowOf(sums.y, row), kept, rowOf(v, first + key));
      addTo(rowOf(sums.dv, first + key), kept, rowOf(cotangent, row));
      addTo(rowOf(sums.dq, row), scale * byScore, rowOf(k, first + key));
      addTo(rowOf(sums.dk, first + key), scale * byScore, rowOf(q, row));
      rowOf(sums.dmask, query)[key] += byScore;
    }
  }
  return mapValues(sums, ({ data, shape }) => f32(data, shape));
}

async function testFixtures(test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  for (const [name, { info, tensors }] of Object.entries(await loadExpected("attention"))) {
    test(name, async () => {
      const inputs = makeInputs(name, info);
      const cotangent = floats(`${name}/cotangent`, tensors.y.shape);
      const forward = (values) => attend(values, info);
      // A gradient that is zero by cancellation is measured against the size of its terms.
      for (const tensor of Object.values(tensors)) if (tensor.largest < 1e-9) tensor.largest = 1;

      // A mask's gradient needs the plain composition, so the fused kernels have a program without it.
      const names = Object.keys(inputs).filter((part) => part !== "mask");
      const results = await run({ ...inputs, cotangent }, differentiated(forward, names));
      assertAllMatch(results, Object.fromEntries(Object.keys(results).map((part) => [part, tensors[part]])));
      if (info.mask?.dtype === "i32" || info.mask?.fill === "-Infinity") {
        const queries = tensors.y.shape.at(-2);
        for (let row = 0; row < sizeOf(tensors.y.shape.slice(0, -1)); row++) {
          if (!info.mask.rows.includes(row % queries)) continue;
          for (const part of ["y", "dq"]) assert(!rowOf(results[part], row).some((x) => x !== 0), `${part}[${row}]`);
        }
      }
      if (!tensors.dmask) return;

      const composed = (values, g) => {
        const first = differentiated(forward, [...names, "mask"])(values, g);
        if (!info.twice) return first;
        const squares = [...names, "mask"].map((part) => first[`d${part}`].square().sum());
        return { ...first, ...gradients(g, g.stack(squares).sum(), values, [...names, "mask"], "dd") };
      };
      assertAllMatch(await run({ ...inputs, cotangent }, composed), tensors);
    });
  }
}

function testEdges(test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const operands = (queries, keys, batch = 2) => ({
    q: floats("q", [batch, queries, 24]),
    k: floats("k", [batch, keys, 24]),
    v: floats("v", [batch, keys, 24]),
    cotangent: floats("cotangent", [batch, queries, 24]),
  });
  const plain = ({ q, k, v }) => q.attention(k, v);

  test("without gradients, the output is the same", async () => {
    const expected = await loadExpected("attention");
    for (const name of ["causal, 257 by 257", "heads after tokens", "rows hidden by an i32 mask"]) {
      const { info, tensors } = expected[name];
      assertAllMatch(await run(makeInputs(name, info), (values) => ({ y: attend(values, info) })), { y: tensors.y });
    }
  });

  test("NaN in a query reaches only its row", async () => {
    const inputs = operands(131, 70);
    const trace = differentiated(plain, ["q"]);
    const clean = await run(inputs, trace);
    const spoilt = [0, 64, 130, 131 + 65];
    for (const row of spoilt) rowOf(inputs.q, row)[row % 24] = NaN;
    const results = await run(inputs, trace);
    for (const part of ["y", "dq"]) {
      for (const row of spoilt) rowOf(clean[part], row).fill(NaN);
      assertEqual(results[part], clean[part], part);
    }
  });

  test("a mask that groups of heads share is not copied for each", async () => {
    const [shape, ofKeys] = [
      [2, 3, 2, 70, 8],
      [2, 3, 1, 70, 8],
    ];
    const inputs = mapValues({ q: shape, k: ofKeys, v: ofKeys, cotangent: shape }, (sizes, name) =>
      floats(name, sizes),
    );
    inputs.mask = floats("mask", [2, 1, 1, 70, 70], -2, 2);
    const masked = ({ q, k, v, mask }) => q.attention(k, v, { mask });
    const spelled = ({ q, k, v, mask }) =>
      q.matmul(k.transpose(-1, -2)).div(Math.sqrt(8)).add(mask).softmax(-1).matmul(v);
    const results = (forward) => run(inputs, differentiated(forward, ["q", "k", "v"]));
    assertAllMatch(await results(masked), await results(spelled));

    const scratchOf = (leading, ofMask) =>
      using(rlx.session({ backend }), (session) => {
        const program = session.compile(({ q, mask }) => ({ y: q.attention(q, q, { mask }) }));
        const given = { q: filled([...leading, 512, 8], 0), mask: filled([...ofMask, 512, 512], 0) };
        return parseExplanation(program.explain(given)).scratch;
      });
    const [five, four] = [await scratchOf([2, 8, 1], [2, 1, 1]), await scratchOf([2, 8], [2, 1])];
    assert(five <= four, `${five} bytes with five axes, and ${four} with four`);
  });

  test("predict keeps a batch whole if its examples are grouped heads", () => {
    // The wide step is there to make the batch worth cutting.
    const forward = (x, w) =>
      x
        .unsqueeze(-1)
        .expand([...x.shape, 2048])
        .tanh()
        .mean(-1)
        .attention(w, w);
    const model = rlx.model((x, nn) => forward(x, nn.param("w", [2, 5, 4], { std: 1 })), { input: [1, 4], backend });
    return using(model, async () => {
      const inputs = { x: floats("x", [4096, 1, 4]), ...(await model.weights()) };
      assertAllMatch({ y: await model.predict(inputs.x) }, await run(inputs, ({ x, w }) => ({ y: forward(x, w) })));
    });
  });

  test("no queries, no keys or no batch", async () => {
    for (const inputs of [operands(0, 7), operands(7, 0), operands(0, 0), operands(7, 7, 0)]) {
      const { q, k, v, cotangent } = inputs;
      const zeros = mapValues({ y: cotangent, dq: q, dk: k, dv: v }, ({ shape }) => filled(shape, 0));
      assertEqual(await run(inputs, differentiated(plain, ["q", "k", "v"])), zeros, `[${q.shape}] by [${k.shape}]`);
    }
  });
}

function testDropout(test, { rlx, backend }) {
  const [HEADS, QUERIES, KEYS, RATE] = [4, 131, 67, 0.3];
  // The values start with the identity, so the output starts with the probabilities after dropout.
  const v = floats("v", [2, KEYS, KEYS + 5]);
  for (let row = 0; row < 2 * KEYS; row++) rowOf(v, row).fill(0, 0, KEYS)[row % KEYS] = 1;
  const inputs = {
    q: floats("q", [HEADS, QUERIES, 24]),
    k: floats("k", [2, KEYS, 24]),
    v,
    mask: floats("mask", [QUERIES, KEYS]),
    cotangent: floats("cotangent", [HEADS, QUERIES, KEYS + 5]),
  };
  const dropping = (dropout, causal, names = ["q", "k", "v"]) =>
    differentiated(({ q, k, v, mask }) => q.attention(k, v, { mask, causal, dropout }), names);
  const run = (trace, options) => runner(rlx, { backend, seed: 5, ...options })(inputs, trace);
  /** For each row, which keys were kept, as a text of 0 and 1. */
  const drawOf = ({ y }) =>
    Array.from({ length: HEADS * QUERIES }, (_, row) => rowOf(y, row).subarray(0, KEYS).map(Boolean).join(""));
  const assertFollows = (results, causal, factor) => {
    const expected = reference(inputs, causal, factor);
    return assertAllMatch(
      results,
      mapValues(results, (_, part) => expected[part]),
    );
  };

  for (const [title, causal, names] of [
    ["dropout", false],
    ["causal dropout", true],
    ["dropout with a mask's gradient", false, ["q", "k", "v", "mask"]],
  ]) {
    test(`${title}: what is kept is scaled, and the gradients and the CPU have the same draw`, async () => {
      const results = await run(dropping(RATE, causal, names));
      const draw = drawOf(results);
      assertFollows(results, causal, (head, query, key) => draw[head * QUERIES + query][key] / (1 - RATE));
      assertEqual(draw, drawOf(await run(dropping(RATE, causal), { backend: "cpu" })), "the draw");
    });
  }

  test("dropout keeps its share, and draws afresh for each row, key, run and seed", async () => {
    const [first, second] = await using(rlx.session({ backend, seed: 5 }), async (session) => {
      const program = session.compile(dropping(RATE));
      return [drawOf(await program.run(inputs)), drawOf(await program.run(inputs))];
    });
    const reseeded = drawOf(await run(dropping(RATE), { seed: 6 }));
    // Five standard deviations, here and below.
    const kept = [...first.join("")].map(Number);
    assertNear(kept.reduce((a, b) => a + b) / kept.length, 1 - RATE, 0.0125, "the share that is kept");
    for (const [what, distance] of Object.entries({ key: 1, tile: 64, row: KEYS, head: QUERIES * KEYS })) {
      const alike = kept.filter((bit, at) => bit === kept.at(at - distance)).length / kept.length;
      assertNear(alike, RATE ** 2 + (1 - RATE) ** 2, 0.015, `agreement with the last ${what}`);
    }
    const all = [...first, ...second, ...reseeded];
    assertEqual(new Set(all).size, all.length, "distinct rows");
  });

  test("a rate of 0 drops nothing, and a rate of 1 everything", async () => {
    assertFollows(await run(dropping(0)), false, () => 1);
    for (const [part, tensor] of Object.entries(await run(dropping(1)))) {
      assertEqual(tensor, filled(tensor.shape, 0), part);
    }
  });

  const layer = (options) =>
    rlx.model((x, nn) => nn.multiheadAttention("attention", x, 2, options), { input: [7, 10], backend, seed: 1 });

  test("a rate outside 0 to 1 is refused", async () => {
    for (const dropout of [-0.1, 1.5, NaN, Infinity, "0.5"]) {
      await assertFails(() => run(dropping(dropout)), "argument", "dropout");
      await assertFails(() => layer({ dropout }), "argument", "dropout");
    }
  });

  test("multiheadAttention drops in training only", async () => {
    const x = floats("x", [3, 7, 10]);
    const measure = (options) =>
      using(layer(options), async (model) => ({
        predicted: await model.predict(x),
        loss: (await gradientsOfStep(model, (output) => output.square().sum(), x)).loss,
      }));
    const [dropped, plain] = [await measure({ dropout: 0.5 }), await measure({})];
    assertEqual(dropped.predicted, plain.predicted, "in evaluation");
    assert(Number.isFinite(dropped.loss), `the loss is ${dropped.loss}`);
    assertDiffers(dropped.loss, plain.loss, "in training");
  });
}

export default async function (test, context) {
  const selected = fewerOnSoftware(test, context, ON_SOFTWARE);
  await testFixtures(selected, context);
  testEdges(selected, context);
  testDropout(selected, context);
}
