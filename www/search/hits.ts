// One search result: a passage under its heading, which opens to show the passages around it.
import { element, smallButton, track } from "../shared/dom.js";
import type { Passage } from "./passages.js";
import type { Hit } from "./vectors.js";

/** Passages on each side. */
const SURROUNDINGS = 2;
/** The reranker's scores lie between about minus and plus this. */
const SCORE_RANGE = 12;

/** A run of passages, with each heading where it begins. All but `found` are muted. */
function excerpt(passages: Passage[], found: Passage): HTMLElement[] {
  return passages.flatMap((passage, i) => {
    const { heading, text } = passage;
    const paragraph = element("p", { className: passage === found ? "found" : "muted" }, text);
    return heading && heading !== passages[i - 1]?.heading ? [element("h3", {}, heading), paragraph] : [paragraph];
  });
}

/** `passages` are all those of the hit's source, in order. */
export function hitItem({ passage, source, score, reranked }: Hit, passages: Passage[]): HTMLElement {
  const at = passages.indexOf(passage);
  const around = passages.slice(Math.max(0, at - SURROUNDINGS), at + SURROUNDINGS + 1);
  const text = element("div", { className: "excerpt" });
  const toggle = smallButton("Surroundings", () => show(!text.classList.contains("open")));
  function show(open: boolean): void {
    text.replaceChildren(...excerpt(open ? around : [passage], passage));
    text.classList.toggle("open", open);
    toggle.setAttribute("aria-expanded", String(open));
  }
  show(false);
  const name = element("span", { className: "source" }, source);
  const about = element(
    "div",
    { className: "row muted" },
    name,
    around.length > 1 && toggle,
    reranked && element("span", { className: "former" }, `was no. ${reranked.formerPlace}`),
    track(reranked ? 0.5 + reranked.score / (2 * SCORE_RANGE) : score),
    element("span", { className: "figure" }, (reranked?.score ?? score).toFixed(2)),
  );
  return element("li", {}, text, about);
}
