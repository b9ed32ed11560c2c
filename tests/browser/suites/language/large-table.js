// A table of 151,936 × 2,048, which in f32 is more than one tensor or one GPU binding may hold.
// The model takes 620 MB, so tests/hub/language.mjs makes it and runs this suite.
import { assertEqual } from "../../support/assert.js";
import { assertMatches, fetchBytes } from "../../support/expected.js";
import { using } from "../../support/graphs.js";
import { NOISE, assertNearlyGreedy, assertWithinNoise, inputNoiseOf } from "../../support/language-answers.js";

const FOLDER = new URL("/large-table/", location.href);

export default async function (test, context) {
  const { rlx, backend } = context;
  const { tensors } = rlx.readSafetensors(await fetchBytes(`${FOLDER}answers.safetensors`));
  const [prompt, greedy] = [tensors.prompt, tensors.greedy].map(({ data }) => [...data]);
  const load = (precision) => rlx.loadLanguageModel(FOLDER, { backend, precision, cache: false });

  test("in q8", async () =>
    using(await load("q8"), async (model) => {
      const noise = NOISE.q8Weights + inputNoiseOf(context);
      const error = assertWithinNoise(await model.logits(prompt), tensors.logits, noise);
      await assertNearlyGreedy(model, prompt, greedy.length, noise);
      return { error, wasmBytes: rlx.heapBytes() };
    }));

  for (const precision of ["f16", "f32"]) {
    test(`in ${precision}`, async () =>
      using(await load(precision), async (model) => {
        const error = assertMatches(await model.logits(prompt), tensors.logits, "logits");
        assertEqual((await model.generate(prompt, { maxTokens: greedy.length })).tokens, greedy, "greedy tokens");
        return { error };
      }));
  }
}
