// Gradients through frozen, quantised layers.
import { assertFails } from "../../support/assert.js";
import { assertAllMatch } from "../../support/expected.js";
import { mapValues } from "../../support/graphs.js";
import { gradientsOfStep } from "../../support/networks.js";
import { floats, weight } from "../../support/seeded.js";
import { QUANTISED, graph } from "./shared.js";

export function testTraining(test, { withOnnx, withTwin }) {
  const NETWORKS = {
    "products of 3 rows": [[3, 9], ["MatMul"], [9, 77], [77, 37]],
    "products of 40 rows": [
      [40, 9],
      ["Gemm", { transB: 1 }],
      [77, 9],
      [37, 77],
    ],
    // In whole fours, the frozen rows are read a tile at a time.
    "products to 36 outputs": [
      [40, 9],
      ["Gemm", { transB: 1 }],
      [77, 9],
      [36, 77],
    ],
    convolutions: [[2, 3, 6, 6], ["Conv"], [13, 3, 1, 1], [7, 13, 3, 3]],
  };

  for (const precision of QUANTISED) {
    for (const [name, [input, [op, attributes], ...shapes]] of Object.entries(NETWORKS)) {
      test(`${precision}: gradients flow through frozen ${name}`, () => {
        const x = floats("x", input);
        const nodes = [
          [op, ["x", "first"], "hidden", attributes],
          [op, ["hidden", "frozen"], "y", attributes],
        ];
        const weights = mapValues({ first: shapes[0], frozen: shapes[1] }, (shape, part) => weight("w", part, shape));
        const file = graph(nodes, weights, x);
        // The loss is linear, so its gradient does not depend on how the forward pass was rounded.
        const loss = (y, _, g) => y.mul(g.constant(floats("cotangent", y.shape))).sum();
        const step = (model) => gradientsOfStep(model, loss, x, undefined, { trainable: (part) => part === "first" });
        return withOnnx(file, { policy: (part) => (part === "frozen" ? precision : undefined) }, async (model) => {
          const expected = await withTwin(file, await model.weights(), step);
          assertAllMatch((await step(model)).gradients, expected.gradients);
          await assertFails(() => gradientsOfStep(model, loss, x), "unsupported", precision, "frozen");
        });
      });
    }
  }
}
