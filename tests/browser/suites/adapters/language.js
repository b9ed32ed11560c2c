// Adapters on small language models in f32, against PEFT: logits, greedy tokens and twenty steps.
import { ADAPTERS, F32, assertFollowsPeft, baseOf } from "../../support/adapters.js";
import { CASES, languageAnswers } from "../../support/language-answers.js";
import { fewerOnSoftware } from "../../support/selection.js";

export default function (everyTest, context) {
  // Each architecture runs everywhere, and its variants have a comma.
  const test = fewerOnSoftware(everyTest, context, [/^[^,]*$/]);
  const { withModel } = languageAnswers(context);

  for (const name of Object.keys(ADAPTERS).filter((name) => CASES[baseOf(name)]?.folder)) {
    test(name, () => withModel(`${baseOf(name)}/`, F32, (model) => assertFollowsPeft(model, name)));
  }
}
