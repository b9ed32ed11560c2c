// What plans share: their scratch memory, and the work on weights alone.
import { assert, assertEqual, assertNear } from "../support/assert.js";
import { filled, mapValues, parseExplanation, using, usingAll } from "../support/graphs.js";
import { floats } from "../support/seeded.js";

export default function (test, { rlx, backend }) {
  const held = () => rlx.memory()[backend];

  test("growing shapes need about the memory of the largest, and old ones still run", async () => {
    const attend = ({ q }) => ({ y: q.attention(q, q, { causal: true }) });
    const inputs = (length) => ({ q: floats("q", [2, length, 4]) });
    const before = held();
    const alone = await using(rlx.session({ backend }), async (session) => {
      await session.compile(attend).run(inputs(244));
      return held() - before;
    });
    return using(rlx.session({ backend }), async (session) => {
      const program = session.compile(attend);
      const first = await program.run(inputs(128));
      for (let length = 132; length <= 244; length += 4) await program.run(inputs(length));
      assertEqual(await program.run(inputs(128)), first);
      const ratio = (held() - before) / alone;
      assert(ratio < 1.6, `30 lengths hold ${ratio} times the memory of the longest`);
      return ratio;
    });
  });

  test("two programs that outgrow each other's buffers settle, and overlapping calls stay right", () =>
    using(rlx.session({ backend }), async (session) => {
      const programs = [0, 1].map((axis) =>
        session.compile(({ x }) => ({ y: x.transpose(0, 1).mul(2), sums: x.sum(axis) })),
      );
      const shapes = [
        [4096, 4],
        [8, 4096],
        [6144, 4],
        [4, 12288],
      ];
      const round = async () => {
        const results = await Promise.all(
          shapes.map((shape, at) => programs[at % 2].run({ x: filled(shape, at + 1) })),
        );
        for (const [at, { y, sums }] of results.entries()) {
          assertEqual(y, filled(shapes[at].toReversed(), 2 * (at + 1)));
          assertEqual(sums, filled([shapes[at][1 - (at % 2)]], shapes[at][at % 2] * (at + 1)));
        }
        return held();
      };
      await round();
      assertEqual(await round(), await round(), "memory");
    }));

  const cosine = (x, nn) => {
    const w = nn.param("w", [600, 64], { std: 1 });
    return nn.linear("fc", x, 64).matmul(w.div(w.square().sum(1, true).sqrt()).transpose(0, 1));
  };
  /** What the same weights give with nothing moved out of the program. */
  const unhoisted = async (model, x) =>
    using(rlx.session({ backend }), async (session) => {
      return (await session.compile(({ x }) => ({ y: model.call(x) })).run({ x })).y.data;
    });

  test("work on a large weight is done once, is shared, and follows the weight", () =>
    using(rlx.model(cosine, { input: [4], backend }), async (model) => {
      const x = floats("x", [5, 4]);
      assert(!/Sqrt|Div/.test(model.explain(x)), `the norm is in every run: ${model.explain(x)}`);
      const before = held();
      model.explain(floats("x", [3, 4]));
      assert(held() - before < 600 * 64, `another batch size took ${held() - before} bytes`);

      assertNear((await model.predict(x)).data, await unhoisted(model, x), 1e-5);
      model.setWeights({ w: floats("other", [600, 64]) });
      assertNear((await model.predict(x)).data, await unhoisted(model, x), 1e-5, "after setWeights");
      for (const trainable of [(name) => name !== "w", () => true]) {
        await model.trainer({ loss: "mse", optimizer: "sgd", lr: 50, trainable }).step(x, filled([5, 600], 1));
        assertNear((await model.predict(x)).data, await unhoisted(model, x), 1e-5, "after a step");
      }
    }));

  test("work on a large weight does not make the pieces of a batch small", async () => {
    const batches = [];
    const forward = (x, nn) => {
      batches.push(x.shape[0]);
      return x.matmul(nn.param("w", [200, 16384], "ones").exp().sum(1, true));
    };
    await using(rlx.model(forward, { input: [200], backend }), (model) => model.predict(filled([300, 200], 1)));
    assertEqual(batches.at(-1), 300, "the rows of a piece");
  });

  test("a weight that is repeated for each example does make them small", async () => {
    const batches = [];
    const forward = (x, nn) => {
      batches.push(x.shape[0]);
      const queries = nn.param("queries", [1, 600, 2], "ones").expand([x.shape[0], 600, 2]);
      return nn.linear("project", queries, 512, { bias: false }).sum(1).add(x);
    };
    await using(rlx.model(forward, { input: [1], backend }), (model) => model.predict(filled([40, 1], 1)));
    assert(!batches.includes(40), "the batch ran whole");
  });

  test("plans with large constants of their own are not all kept", () =>
    using(rlx.session({ backend }), async (session) => {
      const before = held();
      const program = session.compile(({ x }, g) => ({
        y: x.add(g.constant(floats("c", [2 ** 20 + x.shape[0], 1])).slice(0, 0, 1)),
      }));
      for (let length = 1; length <= 10; length++) await program.run({ x: filled([length], 0) });
      assert(held() - before < 2 ** 24, `ten plans hold ${held() - before} bytes`);
    }));

  test("values that differ only in a constant are kept apart", () => {
    const forward = (x, nn) => ({ y: x.mul(nn.param("w", [2], "ones").add(x.shape[0]).exp()) });
    return usingAll([rlx.model(forward, { input: [2], backend })], async (model) => {
      for (const rows of [1, 3, 1]) {
        const results = mapValues(await model.predict(filled([rows, 2], 1)), ({ data }) => data[0]);
        assertNear(results.y, Math.exp(1 + rows), 1e-4);
      }
    });
  });

  test("a long chain of views costs no copies, and reads the right elements", () =>
    using(rlx.session({ backend }), async (session) => {
      const program = session.compile(({ x }) => {
        for (let i = 0; i < 101; i++) x = x.slice(0, 1).transpose(0, 1);
        return { y: x.neg() };
      });
      const x = { data: Float32Array.from({ length: 53 * 52 }, (_, at) => at), shape: [53, 52] };
      assertEqual(parseExplanation(program.explain({ x })).kernels, 1);
      assertEqual((await program.run({ x })).y.data, [
        -(51 * 52 + 50),
        -(52 * 52 + 50),
        -(51 * 52 + 51),
        -(52 * 52 + 51),
      ]);
    }));
}
