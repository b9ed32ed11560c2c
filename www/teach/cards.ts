// The class cards, which show whatever a store holds.
import { byId, element, smallButton } from "../shared/dom.js";
import { withdraw } from "../shared/notices.js";
import { count } from "../shared/numbers.js";
import type { Example, FilledClass, Store } from "./store.js";

/** A class's name and the list of its examples. A subclass fills `view` with these and its ways of adding more. */
export abstract class Card<E extends Example> {
  abstract readonly view: HTMLElement;
  readonly nameField = element("input", { type: "text", maxLength: 80, "aria-label": "Class name" });
  protected readonly heading = element(
    "div",
    { className: "row" },
    this.nameField,
    smallButton("Delete", () => this.#confirmDeletion()),
  );
  protected readonly list = element("ul", { className: "plain" });
  /** By the example's id. */
  readonly #entries = new Map<string, HTMLElement>();

  constructor(
    private readonly store: Store<E>,
    protected item: FilledClass<E>,
  ) {
    this.nameField.oninput = () => store.saveClass({ id: item.id, name: this.nameField.value });
  }

  /** How an example looks in the list, and what its Remove button calls it. */
  protected abstract describe(example: E): { content: HTMLElement; name: string };

  show(item: FilledClass<E>, listed = item.examples): void {
    this.item = item;
    if (this.nameField.value !== item.name) this.nameField.value = item.name;
    const ids = new Set(listed.map(({ id }) => id));
    for (const [id, entry] of this.#entries) {
      if (ids.has(id)) continue;
      entry.remove();
      this.#entries.delete(id);
    }
    let previous: HTMLElement | undefined;
    for (const example of listed) {
      if (!this.#entries.has(example.id)) {
        const entry = this.#newEntry(example);
        if (previous) previous.after(entry);
        else this.list.prepend(entry);
        this.#entries.set(example.id, entry);
      }
      previous = this.#entries.get(example.id);
    }
  }

  #newEntry(example: E): HTMLElement {
    const onclick = () => {
      const next = (entry.nextElementSibling ?? entry.previousElementSibling)?.querySelector("button");
      (next ?? this.nameField).focus();
      return this.store.deleteExamples([example]);
    };
    const { content, name } = this.describe(example);
    const entry = element("li", {}, content, element("button", { onclick, "aria-label": `Remove ${name}` }, "×"));
    return entry;
  }

  #confirmDeletion(): void {
    const { name, examples } = this.item;
    if (examples.length && !confirm(`Delete “${name}” and its ${count(examples.length, this.store.noun)}?`)) return;
    this.view.closest("fieldset")?.querySelector<HTMLElement>(".add-class")?.focus();
    void this.store.deleteClasses([this.item]);
  }
}

/**
 * Keeps a card for each class in the element `${prefix}classes`, and gives them by the class's id. The button
 * `${prefix}add-class` adds one.
 */
export function showCards<E extends Example, C extends Card<E>>(
  store: Store<E>,
  prefix: string,
  newCard: (item: FilledClass<E>) => C,
): ReadonlyMap<string, C> {
  const cards = new Map<string, C>();
  /** The classes on show, as JSON. An example never changes, so its id stands for it. */
  let onShow = "";

  store.database.onChange(() => {
    const classes = store.allClasses();
    const json = JSON.stringify(classes.map(({ id, name, examples }) => [id, name, examples.map(({ id }) => id)]));
    if (json === onShow) return;
    onShow = json;
    withdraw("refusal");
    for (const [id, card] of cards) {
      if (classes.some((item) => item.id === id)) continue;
      card.view.remove();
      cards.delete(id);
    }
    for (const item of classes) {
      if (!cards.has(item.id)) {
        cards.set(item.id, newCard(item));
        byId(`${prefix}classes`).append(cards.get(item.id)!.view);
      }
      cards.get(item.id)!.show(item);
    }
  });
  byId(`${prefix}add-class`).onclick = () => cards.get(store.addClass().id)!.nameField.select();
  return cards;
}
