// Shows how a classifier did on the texts that were held out.
import { bar, byId, element } from "../../shared/dom.js";
import { count, percent, shorten } from "../../shared/numbers.js";
import type { TextClassifier } from "./store.js";

/** With fewer held-out texts than this, one of them moves the accuracy by several points. */
const ENOUGH = 30;

export function showExam(classifier: TextClassifier | undefined): void {
  byId("exam").hidden = !classifier?.exam;
  byId("headline").replaceChildren();
  if (!classifier?.exam) return;
  const { classes } = classifier;
  const { learned, marks, mistakes } = classifier.exam;
  const asked = marks.reduce((sum, item) => sum + item.asked, 0);
  const right = marks.reduce((sum, item) => sum + item.right, 0);

  if (asked) {
    const link = element("a", { href: "#exam" }, "Details");
    byId("headline").append(element("strong", {}, percent(right / asked)), " right on held-out texts. ", link);
  }
  byId("accuracy").textContent = asked ? percent(right / asked) : "";
  const caution = asked < ENOUGH ? " With so few, the figure is rough." : "";
  byId("score").textContent = asked
    ? `It got ${right.toLocaleString("en")} of ${count(asked, "held-out text")} right, after learning from ${count(learned, "other")}.${caution}`
    : "No texts were held out, so its accuracy is not known. Choose a share to hold out, and give a class three texts or more.";
  byId("exam-details").hidden = !asked;
  const bars = marks.map((item, i) =>
    bar(classes[i], item.right / item.asked, item.asked ? `${item.right} of ${item.asked}` : "none held out"),
  );
  byId("marks").replaceChildren(...bars);

  const wrong = asked - right;
  const part = mistakes.length < wrong ? `: the ${mistakes.length} that it was surest of` : "";
  byId("mistakes-title").textContent = wrong ? `${count(wrong, "mistake")}${part}` : "No mistakes";
  const items = mistakes.map(({ text, label, guess, chance }) => {
    const taken = element("span", { className: "bad" }, `taken for ${classes[guess]} (${percent(chance)})`);
    const about = element("p", { className: "muted" }, `${classes[label]}, `, taken);
    return element("li", {}, element("p", {}, shorten(text, 400)), about);
  });
  byId("mistakes").replaceChildren(...items);
}
