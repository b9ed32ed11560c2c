// The card of a class of texts.
import { element, onEnter, smallButton } from "../../shared/dom.js";
import { showNotice } from "../../shared/notices.js";
import { count, shorten } from "../../shared/numbers.js";
import { Refusal } from "../../shared/remote.js";
import { Card } from "../cards.js";
import type { FilledClass } from "../store.js";
import { addTexts, clashOf, linesOf, summaryOf } from "./adding.js";
import { type Text, store } from "./store.js";

/** A card lists its latest texts, and more when asked. */
const LISTED_AT_FIRST = 20;
const LISTED_AT_A_PRESS = 200;
const NAMED_CLASHES = 5;

export class TextCard extends Card<Text> {
  readonly view: HTMLElement;
  readonly #field = element("textarea", {
    rows: 1,
    placeholder: "Type an example, or paste several lines",
    enterKeyHint: "enter",
    "aria-label": "New examples, one on each line",
  });
  readonly #size = element("span", { className: "muted size" });
  readonly #note = element("p", { className: "muted note", role: "status" });
  readonly #more = smallButton("Show more", () => {
    this.#listed += LISTED_AT_A_PRESS;
    this.show(this.item);
  });
  #listed = LISTED_AT_FIRST;

  constructor(item: FilledClass<Text>) {
    super(store, item);
    const add = smallButton("Add", () => this.addTyped());
    onEnter(this.#field, () => this.addTyped());
    this.#field.oninput = () => this.#note.replaceChildren();
    this.list.classList.add("texts");
    this.view = element(
      "section",
      { className: "card text-class" },
      this.heading,
      element("div", { className: "row" }, this.#field, add),
      this.#note,
      this.list,
      element("div", { className: "row apart" }, this.#size, this.#more),
    );
  }

  protected describe({ text }: Text) {
    return { content: element("span", {}, shorten(text, 300)), name: `“${shorten(text)}”` };
  }

  override show(item: FilledClass<Text>): void {
    const { examples } = item;
    super.show(item, examples.slice(-this.#listed).reverse());
    this.#size.textContent = examples.length ? count(examples.length, "text") : "No texts yet.";
    this.#more.hidden = examples.length <= this.#listed;
  }

  /** What cannot be added stays in the field. */
  addTyped(): void {
    const lines = linesOf(this.#field.value);
    if (!lines.length) return;
    try {
      const addition = addTexts(lines.map((text) => ({ text, label: this.item })));
      const { clashes, repeats } = addition;
      this.#field.value = clashes.map(({ offer }) => offer.text).join("\n");
      const reasons = clashes.slice(0, NAMED_CLASHES).map(({ offer, owner }) => clashOf(offer.text, owner));
      this.#note.textContent = clashes.length || repeats ? [summaryOf(addition), ...reasons].join(" ") : "";
      this.list.scrollTop = 0;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      showNotice("error", `Nothing was added. ${error.message}`);
    }
  }
}
