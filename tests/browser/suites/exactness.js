// Arithmetic that a GPU's built-ins get nearly right. Software adapters divide exactly, so run this on hardware too.
import { assert, assertEqual } from "../support/assert.js";
import { f32, i32, runner, using } from "../support/graphs.js";
import { onnxFile } from "../support/onnx-writer.js";
import { withShaders } from "../support/patched.js";
import { uniform } from "../support/seeded.js";

const upTo = (count, each) => Array.from({ length: count }, (_, at) => each(at + 1));

/** Floats of either sign, spread evenly over the powers of two from `low` to `high`. */
function spread(key, count, low, high) {
  const at = uniform(key);
  return upTo(count, (i) =>
    Math.fround((at(3 * i) < 0.5 ? -1 : 1) * (1 + at(3 * i + 1)) * 2 ** Math.floor(low + (high - low) * at(3 * i + 2))),
  );
}

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const divisors = upTo(1000, (b) => b);
  const quotients = async (a, b) => (await run({ a: f32(a), b: f32(b) }, ({ a, b }) => ({ y: a.div(b) }))).y.data;
  const assertRounded = async (a, b) =>
    assertEqual(
      await quotients(a, b),
      a.map((top, at) => Math.fround(Math.fround(top) / Math.fround(b[at]))),
    );

  test("a whole quotient is exact", async () => {
    for (const times of [1, 3, 11, -7, 1000, 16777]) {
      const inputs = { a: f32(divisors.map((b) => times * b)), b: f32(divisors) };
      const results = await run(inputs, ({ a, b }) => ({
        floor: a.div(b).floor(),
        ceil: a.div(b).ceil(),
        cast: a.div(b).cast("i32"),
      }));
      for (const [name, { data }] of Object.entries(results)) assertEqual(data, Array(1000).fill(times), name);
    }
  });

  test("every quotient is the nearest float", async () => {
    await assertRounded(spread("a", 200000, -60, 60), spread("b", 200000, -60, 60));
    await assertRounded(spread("a", 1000, 100, 128), spread("b", 1000, 120, 128));
    await assertRounded(
      divisors.map((b) => 16000 * b - 1),
      divisors,
    );
    const special = [0, 1, -3, Infinity, -Infinity, NaN];
    await assertRounded(
      special.flatMap((a) => special.map(() => a)),
      special.flatMap(() => special),
    );
    await assertRounded([3e38, -3e38, 1e-30], [1e-3, 1e-3, 1e30]);
  });

  if (backend !== "cpu") {
    test("a quotient is exact though the GPU's own division is two last places off", async () => {
      let spoilt = 0;
      const spoil = (text) =>
        text.replace(/1\.0 \/ f32\(bottom\)/, (exact) => (spoilt++, `as_f32(as_u32(${exact}) + 2u)`));
      const inputs = { a: f32(spread("a", 50000, -9, 9)), b: f32(spread("b", 50000, -9, 9)) };
      const { y } = await withShaders(backend, spoil, () => run(inputs, ({ a, b }) => ({ y: a.div(b).abs().neg() })));
      assert(spoilt > 0, "no shader had the division");
      assertEqual(
        y.data,
        inputs.a.data.map((a, at) => -Math.abs(a / inputs.b.data[at])),
      );
    });
  }

  test("the root of a perfect square is exact", async () => {
    const roots = upTo(4096, (root) => root);
    assertEqual((await run({ x: f32(roots.map((root) => root * root)) }, ({ x }) => ({ y: x.sqrt() }))).y.data, roots);
  });

  test("ONNX's Div before Floor, Ceil or Cast, and its Mod", async () => {
    const nodes = [
      ["Div", ["a", "b"], "ratio"],
      ["Floor", ["ratio"], "floor"],
      ["Ceil", ["ratio"], "ceil"],
      ["Cast", ["ratio"], "whole", { to: 7 }],
      ["Cast", ["whole"], "cast", { to: 1 }],
      ["Mod", ["a", "b"], "rest", { fmod: 1 }],
    ];
    const file = onnxFile({ inputs: ["a", "b"], nodes, outputs: ["floor", "ceil", "cast", "rest"] });
    await using(await rlx.loadOnnx(file, { backend }), async (model) => {
      const { rest, ...wholes } = await model.run({ a: f32(divisors.map((b) => 11 * b)), b: f32(divisors) });
      for (const [name, { data }] of Object.entries(wholes)) assertEqual(data, Array(1000).fill(11), name);
      assertEqual(rest.data, Array(1000).fill(0), "rest");
      const [a, b] = [f32([1, -1, 1e10, 5.5, 3]), f32([0.1, 0.1, 3, -2, Infinity])];
      assertEqual(
        (await model.run({ a, b })).rest.data,
        a.data.map((top, at) => top % b.data[at]),
      );
    });
  });

  test("sine, cosine and tangent are accurate for every finite argument", async () => {
    const nearZeros = upTo(2000, (turns) => (turns * 997 * Math.PI) / 2);
    const x = f32([
      0,
      0.785,
      -0.7854,
      3.4e38,
      ...nearZeros,
      ...spread("wide", 20000, -30, 128),
      ...spread("usual", 20000, -2, 22),
    ]);
    const results = await run({ x }, ({ x }) => ({ sin: x.sin(), cos: x.cos(), tan: x.tan() }));
    const worst = {};
    for (const [name, { data }] of Object.entries(results)) {
      const errors = x.data.map(
        (angle, at) => Math.abs(data[at] - Math[name](angle)) / (Math.abs(Math[name](angle)) || 1),
      );
      const wrong = errors.findIndex((error) => !(error < 1e-6));
      assert(wrong < 0, `${name}(${x.data[wrong]}) is ${data[wrong]}, not ${Math[name](x.data[wrong])}`);
      worst[name] = errors.reduce((a, b) => Math.max(a, b));
    }
    return worst;
  });

  test("a kernel with dozens of generated functions", async () => {
    for (const count of [16, 32, 40]) {
      const { y } = await run({}, (_, g) => {
        const numbers = g.arange(count + 4);
        return { y: upTo(count, (start) => numbers.slice(0, start, start + 4)).reduce((sum, part) => sum.add(part)) };
      });
      assertEqual(
        y.data,
        [0, 1, 2, 3].map((at) => (count * (count + 1)) / 2 + at * count),
      );
    }
  });

  test("a label of -100 is left out of the mean, whether it is given or computed", async () => {
    const z = f32([1, 2, 3, 0, 1, 0, 2, 0, 1], [3, 3]);
    const { given, computed } = await run({ z, a: i32([2, -100, 0]), b: i32([2, 1, 0]) }, ({ z, a, b }, g) => ({
      given: z.crossEntropy(a),
      computed: z.crossEntropy(g.where(b.eq(1), -100, b)),
    }));
    for (const { data } of [given, computed]) assert(Math.abs(data[0] - 0.407606) < 1e-5, `the loss is ${data[0]}`);
  });
}
