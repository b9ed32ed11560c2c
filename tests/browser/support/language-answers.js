// The small language models of tests/fixtures/language, and checks of a model against transformers' answers.
import { assert, assertEqual } from "./assert.js";
import { assertMatches, fetchBytes, fetchFile } from "./expected.js";
import { using } from "./graphs.js";

export const CASES = await (await fetchFile("language/expected.json")).json();
const LOGITS = await fetchBytes("language/logits.safetensors");

/**
 * What rounding may add to the logits, as a share of their root mean square. Each is about twice the most that it adds
 * to any of these models in PyTorch.
 */
export const NOISE = { q8Weights: 0.04, sevenBitInputs: 0.07, fifteenBitInputs: 0.07 / 256 };

/** The CPU rounds the inputs of a quantised product, and a GPU does not. */
export function inputNoiseOf({ rlx, backend }) {
  if (backend !== "cpu") return 0;
  return rlx.build.startsWith("simd") ? NOISE.fifteenBitInputs : NOISE.sevenBitInputs;
}

const rootMeanSquare = (values) => Math.sqrt(values.reduce((sum, x) => sum + x * x, 0) / values.length);
const rowOf = ({ data, shape: [, width] }, row) => data.subarray(row * width, (row + 1) * width);

/** Gives the error. */
export function assertWithinNoise(actual, expected, noise) {
  assertEqual(actual.shape, expected.shape, "the shape of the logits");
  const error = rootMeanSquare(actual.data.map((x, at) => x - expected.data[at])) / rootMeanSquare(expected.data);
  assert(error <= noise, `the logits are off by ${error} of their usual size, and ${noise} is allowed`);
  return error;
}

/** Rounding may change a greedy token, so each must be nearly the best of the logits that the model gives there. */
export async function assertNearlyGreedy(model, prompt, maxTokens, noise) {
  const { tokens } = await model.generate(prompt, { maxTokens, temperature: 0 });
  const logits = await model.logits([...prompt, ...tokens]);
  tokens.forEach((token, step) => {
    const row = rowOf(logits, prompt.length - 1 + step);
    const shortfall = (row.reduce((a, b) => Math.max(a, b)) - row[token]) / rootMeanSquare(row);
    assert(shortfall <= 6 * noise, `token ${step} is short of the best logit by ${shortfall} of their usual size`);
  });
}

export function languageAnswers({ rlx, backend }) {
  const { tensors } = rlx.readSafetensors(LOGITS);
  return {
    /** `path` is a case's `gguf`, or its `folder` and a slash. */
    async withModel(path, options, body) {
      const url = new URL(`../../fixtures/language/${path}`, import.meta.url);
      return using(await rlx.loadLanguageModel(url, { backend, cache: false, ...options }), body);
    },

    /** With no noise, logits are within 1e-4 of the largest and the greedy tokens are equal. Gives the error. */
    async assertAnswers(model, name, noise) {
      const [{ prompt, positions, greedy }, expected] = [CASES[name], tensors[name]];
      const all = await model.logits(prompt);
      assertEqual(all.shape, [prompt.length, expected.shape[1]], "the shape of the logits");
      const logits = { data: Float32Array.from(positions.flatMap((at) => [...rowOf(all, at)])), shape: expected.shape };
      const error = noise ? assertWithinNoise(logits, expected, noise) : assertMatches(logits, expected, "logits");
      if (noise) {
        await assertNearlyGreedy(model, prompt, greedy.length, noise);
      } else {
        const { tokens, reason } = await model.generate(prompt, { maxTokens: greedy.length, temperature: 0 });
        assertEqual([tokens, reason], [greedy, "length"], "greedy tokens");
      }
      return Number(error.toPrecision(2));
    },
  };
}
