// Real ONNX files against onnxruntime. tests/hub/onnx_reference.py writes the folder that this reads, which the query's
// `folder` names. A GPU runs only the small cases, unless the query has `all`.
import { assert, assertEqual } from "../support/assert.js";
import { assertAllMatch, fetchBytes, fetchFile } from "../support/expected.js";
import { tensorsOf } from "../support/onnx.js";

const FRAME = 512;

/** The magnitudes of a sound's short-time Fourier transform, which a shift of phase leaves alone. */
function spectrum(samples) {
  const turn = (wave) => Float64Array.from({ length: FRAME }, (_, at) => wave((2 * Math.PI * at) / FRAME));
  const [cos, sin] = [turn(Math.cos), turn(Math.sin)];
  const magnitudes = [];
  for (let start = 0; start + FRAME <= samples.length; start += FRAME / 2) {
    const frame = samples.slice(start, start + FRAME).map((sample, at) => sample * (1 - cos[at]));
    const along = (wave, bin) => frame.reduce((sum, sample, at) => sum + sample * wave[(at * bin) % FRAME], 0);
    for (let bin = 0; bin <= FRAME / 2; bin++) magnitudes.push(Math.hypot(along(cos, bin), along(sin, bin)));
  }
  return magnitudes;
}

/** The length of the difference, as a share of the length of `expected`. */
function distance(actual, expected) {
  const length = (values) => Math.sqrt(values.reduce((sum, x) => sum + x * x, 0));
  return length(expected.map((x, at) => x - actual[at])) / length(expected);
}

/** For each kind of noise: what is compared, and how far off it may be, in units of the case's own noise. */
const NOISES = {
  rounding: { view: (values) => values, allowed: 1 },
  phase: { view: spectrum, allowed: 1.25 },
};

/** For a model in which a last bit can change the whole answer. `again` holds other answers that are as good. */
function assertWithinNoise(results, { noise, outputs, again }) {
  const { view, allowed } = NOISES[noise];
  const [[name, { data, shape }]] = Object.entries(tensorsOf(outputs));
  assertEqual(results[name].shape, shape, `${name}: shape`);
  const expected = view(data);
  const distanceOf = (answer) => distance(view(answer.data), expected);
  const ours = distanceOf(results[name]);
  const theirs = Math.max(...Object.values(tensorsOf(again)).map(distanceOf));
  assert(ours <= allowed * theirs, `${name} is off by ${ours}, and the model's own noise is ${theirs}`);
  return { distance: Number(ours.toPrecision(2)), noise: Number(theirs.toPrecision(2)) };
}

export default async function (test, { rlx, backend, query }) {
  const folder = new URL(query.get("folder") ?? "/onnx-cases/", location.href);
  const read = async (name) => (await fetchFile(`${folder}${name}.json`)).json();
  const isWanted = (name) => backend === "cpu" || query.has("all") || name.endsWith("-small");

  for (const name of (await read("cases")).filter(isWanted)) {
    test(name, async () => {
      const item = await read(name);
      const model = await rlx.loadOnnx(await fetchBytes(`${folder}${item.file}`), { backend });
      const results = await model.run(tensorsOf(item.inputs)).finally(() => model.dispose());
      if (item.noise) return assertWithinNoise(results, item);
      return assertAllMatch(results, tensorsOf(item.outputs), { tolerance: item.tolerance });
    });
  }
}
