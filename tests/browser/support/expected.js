// Reads the PyTorch results that tests/fixtures/make/common.py writes, and compares tensors with them.
import { assert, assertEqual } from "./assert.js";
import { uniform } from "./seeded.js";

export async function fetchFile(path) {
  const response = await fetch(new URL(path, new URL("../../fixtures/", import.meta.url)));
  assert(response.ok, `${response.url} answered ${response.status}`);
  return response;
}

export const fetchBytes = async (path) => new Uint8Array(await (await fetchFile(path)).arrayBuffer());

/** Case name to `{ info, tensors }`. */
export async function loadExpected(name) {
  const cases = await (await fetchFile(`${name}.json`)).json();
  const { buffer } = await fetchBytes(`${name}.bin`);
  for (const { tensors } of Object.values(cases)) {
    for (const [key, [dtype, shape, offset, count, largest]] of Object.entries(tensors)) {
      const data = new (dtype === "f32" ? Float32Array : Int32Array)(buffer, offset, count);
      tensors[key] = { data, shape, largest };
    }
  }
  return cases;
}

/** A large tensor is stored as signed sums that every value goes into, so one wrong value shows at its full size. */
function fold(data, buckets) {
  const sign = uniform("fold");
  const sums = new Float64Array(buckets);
  for (let i = 0; i < data.length; i++) sums[i % buckets] += sign(i) < 0.5 ? -data[i] : data[i];
  return sums;
}

/**
 * Integers must be equal, and floats within `tolerance` of the expected tensor's largest value, or of `floor` if that
 * is more. Gives the worst error on that scale.
 */
export function assertMatches(actual, expected, label, { tolerance = 1e-4, floor = 0 } = {}) {
  assert(actual, `${label} is missing`);
  assertEqual(actual.shape, expected.shape, `${label}: shape`);
  assertEqual(actual.data.constructor.name, expected.data.constructor.name, `${label}: type`);
  if (expected.data instanceof Int32Array) {
    assertEqual(actual.data, expected.data, label);
    return 0;
  }
  const folded = actual.data.length !== expected.data.length;
  const values = folded ? fold(actual.data, expected.data.length) : actual.data;
  const largest = expected.largest ?? expected.data.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  let worst = { error: 0 };
  let wrong = 0;
  expected.data.forEach((want, index) => {
    const same = values[index] === want || Object.is(values[index], want);
    const error = same ? 0 : Math.abs(values[index] - want) / Math.max(largest, floor) || Infinity;
    if (error > tolerance) wrong += 1;
    if (error > worst.error) worst = { error, index };
  });
  assert(
    wrong === 0,
    `${label} [${actual.shape}]: ${wrong} of ${values.length} ${folded ? "folded sums" : "values"} are off, at worst ` +
      `by ${worst.error.toExponential(2)}: ${values[worst.index]} for ${expected.data[worst.index]} at ${worst.index}`,
  );
  return worst.error;
}

/** Checks every expected tensor, and reports all that differ. Gives the worst error. */
export function assertAllMatch(actual, expected, options) {
  const faults = [];
  let worst = 0;
  for (const [name, tensor] of Object.entries(expected)) {
    try {
      worst = Math.max(worst, assertMatches(actual[name], tensor, name, options));
    } catch (error) {
      faults.push(error.message);
    }
  }
  assert(faults.length === 0, faults.join("; "));
  return Number(worst.toPrecision(2));
}
