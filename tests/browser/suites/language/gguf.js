// GGUF files of each architecture and each type of block, against transformers on the weights that they hold.
import { assertEqual } from "../../support/assert.js";
import { CASES, inputNoiseOf, languageAnswers } from "../../support/language-answers.js";
import { fewerOnSoftware } from "../../support/selection.js";

/** The others differ from their folders only in how they are read, which no backend changes. */
const ON_SOFTWARE = [/types\.gguf$/];

export default function (everyTest, context) {
  const test = fewerOnSoftware(everyTest, context, ON_SOFTWARE);
  const { assertAnswers, withModel } = languageAnswers(context);
  const inputNoise = inputNoiseOf(context);

  for (const [name, { gguf, quantised }] of Object.entries(CASES).filter(([, each]) => each.gguf)) {
    test(gguf, () => withModel(gguf, {}, (model) => assertAnswers(model, name, quantised ? inputNoise : 0)));
  }

  test("a GGUF's own tokenizer and template give transformers' ids", () =>
    withModel(CASES.llama3.gguf, {}, async (model) => {
      const { messages, ids } = CASES.llama.chat;
      const options = { maxTokens: 16, temperature: 0 };
      assertEqual((await model.generate(messages, options)).tokens, (await model.generate(ids, options)).tokens);
    }));
}
