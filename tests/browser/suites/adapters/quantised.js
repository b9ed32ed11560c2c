// Adapters on a base in f16, q8, q4 or a GGUF, against PEFT on the same weights in f32.
// These train with SGD. Adam's first steps follow only the gradients' signs, which rounding flips, in PyTorch too.
import { SGD, assertFollowsPeft, baseOf } from "../../support/adapters.js";
import { CASES, NOISE, inputNoiseOf, languageAnswers } from "../../support/language-answers.js";
import { fewerOnSoftware } from "../../support/selection.js";

/** Between them these have a matrix of every type. */
const ON_SOFTWARE = [/types on/];

export default function (everyTest, context) {
  const test = fewerOnSoftware(everyTest, context, ON_SOFTWARE);
  const { withModel } = languageAnswers(context);
  const inputNoise = inputNoiseOf(context);

  // f16 and q4 hold the folders' weights exactly.
  const noises = { f16: 0, q8: inputNoise + NOISE.q8Weights, q4: inputNoise };
  for (const name of ["llama", "llama3", "qwen2", "qwen3", "gpt2"]) {
    for (const [precision, noise] of Object.entries(noises)) {
      test(`${name} in ${precision}`, () =>
        withModel(`${name}/`, { precision }, (model) => assertFollowsPeft(model, name, { noise, settings: SGD })));
    }
  }

  // A Llama's GGUF has the rows of Q and K in another order, and GPT-2's has its matrices transposed.
  const onGguf = ["llama3", "llama3, with k_proj alone", "qwen2", "qwen3", "gpt2", "q4_0", "k-types", "plain-types"];
  for (const name of onGguf) {
    const { gguf, quantised } = CASES[baseOf(name)];
    const noise = quantised ? inputNoise : 0;
    test(`${name} on its GGUF`, () =>
      withModel(gguf, {}, (model) => assertFollowsPeft(model, name, { noise, settings: SGD })));
  }
}
