// The cases that `npm run conformance` serves, held to the tolerance of ONNX's own test runner.
// The query's `ofLargest` replaces that tolerance: it is a JSON list of [pattern of names, share of the largest value].
import { assert, assertEqual } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { loadCases } from "../support/onnx.js";

const [RELATIVE, ABSOLUTE] = [1e-3, 1e-7];

function isClose(got, want) {
  if (!Number.isFinite(want)) return Object.is(got, want);
  return Math.abs(got - want) <= ABSOLUTE + RELATIVE * Math.abs(want);
}

function assertConforms({ data, shape }, expected, name) {
  assertEqual([data.constructor.name, shape], [expected.data.constructor.name, expected.shape], name);
  if (data instanceof Int32Array) return assertEqual(data, expected.data, name);
  const at = data.findIndex((got, index) => !isClose(got, expected.data[index]));
  assert(at < 0, `${name}[${at}] is ${data[at]}, not ${expected.data[at]}`);
}

export default async function (test, { rlx, backend, query }) {
  const shares = JSON.parse(query.get("ofLargest") ?? "[]");
  for (const { name, model: file, inputs, outputs } of Object.values(await loadCases("/cases.json"))) {
    const tolerance = shares.findLast(([pattern]) => new RegExp(pattern).test(name))?.[1];
    const check = tolerance === undefined ? assertConforms : assertMatches;
    test(name, async () => {
      const model = await rlx.loadOnnx(file, { backend });
      const results = await model.run(inputs).finally(() => model.dispose());
      for (const [output, expected] of Object.entries(outputs)) check(results[output], expected, output, { tolerance });
    });
  }
}
