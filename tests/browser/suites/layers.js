// Single layers against torch.nn. tests/fixtures/make/layers.py is the other half, and lists the cases.
import { assertEqual } from "../support/assert.js";
import { assertAllMatch, loadExpected } from "../support/expected.js";
import { i32, mapValues, runner, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { floats, weight } from "../support/seeded.js";

function modelOf(rlx, backend, { layer, sizes, options }, tensors) {
  const forward = ({ x, ...others }, nn) => {
    // An input has the batch first, and a recurrent layer's state has it second.
    const given = mapValues(others, (value, name) => (/hidden|cell/.test(name) ? value.transpose(0, 1) : value));
    const result = nn[layer]("layer", x, ...sizes, { ...options, ...given });
    return result.output ? result : { output: result };
  };
  const inputs = mapValues(tensors, ({ data, shape }) => ({
    shape: shape.slice(1),
    dtype: data instanceof Int32Array ? "i32" : "f32",
  }));
  return rlx.model(forward, { inputs, backend });
}

export default async function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });

  for (const [name, { info, tensors }] of Object.entries(await loadExpected("layers"))) {
    const inputs = {
      ...mapValues(info.floats, (shape, key) => floats(`${name}/${key}`, shape)),
      ...mapValues(info.integers, ({ data, shape }) => i32(data, shape)),
    };
    const weightedSum = (outputs, g) =>
      Object.entries(outputs)
        .map(([key, y]) => y.mul(g.constant(floats(`${name}/cotangent/${key}`, y.shape))).sum())
        .reduce((a, b) => a.add(b));

    test(name, () =>
      using(modelOf(rlx, backend, info, inputs), async (model) => {
        assertEqual(
          mapValues(await model.weights(), ({ shape }) => shape),
          info.weights,
          "the weights' shapes",
        );
        model.setWeights(mapValues(info.weights, (shape, key) => weight(name, key, shape)));
        const outputs = await model.predict(inputs);
        const ofInputs = await run(inputs, (values, g) => {
          const keys = Object.keys(info.floats);
          const variables = keys.map((key) => values[key]);
          const gradients = g.grad(weightedSum(model.call(values), g), variables);
          return Object.fromEntries(keys.map((key, i) => [`gradient of ${key}`, gradients[i]]));
        });
        const { gradients } = await gradientsOfStep(model, (output, _, g) => weightedSum(output, g), inputs);
        assertAllMatch({ ...outputs, ...ofInputs, ...gradients }, tensors);
      }),
    );
  }
}
