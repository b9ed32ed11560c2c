// Every row of tests/fixtures/operations.txt against PyTorch. tests/fixtures/make/operations.py is the other half.
import { assert } from "../support/assert.js";
import { assertAllMatch, fetchFile, loadExpected } from "../support/expected.js";
import { f32, i32, runner } from "../support/graphs.js";
import { floats, integers } from "../support/seeded.js";

// A gradient that is zero by cancellation has no largest value to measure rounding against.
const ZERO_FLOOR = 1e-2;

const evaluate = (source, names) => new Function(...Object.keys(names), `return ${source};`)(...Object.values(names));

function makeInputs(row, source) {
  let index = 0;
  const key = () => `${row}/${index++}`;
  const inputs = evaluate(`[${source}]`, {
    rand: (...shape) => floats(key(), shape, -2, 2),
    span: (low, high, ...shape) => floats(key(), shape, low, high),
    ints: (low, high, ...shape) => integers(key(), shape, low, high),
    whole: (low, high, ...shape) => f32(integers(key(), shape, low, high).data, shape),
    f32: (...values) => f32(values),
    i32: (...values) => i32(values),
  });
  return Object.fromEntries(inputs.map((tensor, i) => ["abcde"[i], tensor]));
}

function derivatives(expression, { cotangent, ...inputs }, g, twice) {
  const names = Object.keys(inputs).filter((name) => inputs[name].dtype === "f32");
  const variables = names.map((name) => inputs[name]);
  const named = (prefix, loss) => g.grad(loss, variables).map((gradient, i) => [prefix + names[i], gradient]);
  const y = evaluate(expression, { ...inputs, g });
  const results = named("d", y.mul(cotangent).sum());
  if (twice) {
    const first = g.grad(y.square().mul(cotangent).sum(), variables);
    const terms = first.map((gradient, i) => gradient.mul(variables[i].detach()).sum());
    results.push(
      ...named(
        "dd",
        terms.reduce((a, b) => a.add(b)),
      ),
    );
  }
  return Object.fromEntries(results);
}

export default async function (test, { rlx, backend }) {
  const expected = await loadExpected("operations");
  const lines = (await (await fetchFile("operations.txt")).text()).split("\n");
  const rows = lines.map((line) => line.trim().replace(/\s+/g, " ")).filter((row) => row && !row.startsWith("#"));
  const run = runner(rlx, { backend });

  for (const row of rows) {
    test(row, async () => {
      assert(expected[row], "the row has no fixture: run tests/fixtures/make/operations.py");
      const { tensors } = expected[row];
      const [expression, source, flag] = row.split("|").map((part) => part.trim());
      const inputs = makeInputs(row, source);
      // The value has a program of its own, because a graph without gradients fuses differently.
      const results = await run(inputs, (values, g) => ({ y: evaluate(expression, { ...values, g }) }));
      if (Object.keys(tensors).length > 1) {
        const cotangent = floats(`${row}/cotangent`, tensors.y.shape);
        const trace = (values, g) => derivatives(expression, values, g, flag === "twice");
        Object.assign(results, await run({ ...inputs, cotangent }, trace));
      }
      for (const tensor of Object.values(tensors)) if (tensor.largest < 1e-9) tensor.largest = ZERO_FLOOR;
      assertAllMatch(results, tensors);
    });
  }
}
