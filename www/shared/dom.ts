// Building and finding elements. Strings always become text nodes, so users' text is never parsed as markup.

type Child = Node | string | undefined | false;

/** Keys with a hyphen, such as aria-label and data-backend, are attributes; the rest are properties. */
type Properties<E> = Partial<Omit<E, "style">> & { [attribute: `${string}-${string}`]: string | undefined };

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (key.includes("-")) made.setAttribute(key, String(value));
    else Object.assign(made, { [key]: value });
  }
  made.append(...children.filter((child) => child !== undefined && child !== false));
  return made;
}

export function byId<E extends HTMLElement = HTMLElement>(id: string): E {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found as E;
}

/** The value of an input, select or textarea. */
export const valueOf = (id: string) => byId<HTMLInputElement>(id).value;

export function onSubmit(form: string, handler: () => unknown): void {
  byId(form).onsubmit = (event) => {
    event.preventDefault();
    handler();
  };
}

/** For a textarea. Shift and Enter still begin a new line, and Enter in an input method still picks a word. */
export function onEnter(field: HTMLElement, handler: () => unknown): void {
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    handler();
  };
}

export function smallButton(text: string, onclick: () => unknown, label?: string): HTMLButtonElement {
  return element("button", { type: "button", className: "small", onclick, "aria-label": label }, text);
}

/** A bar filled to `share`, from 0 to 1. */
export function track(share: number): HTMLElement {
  const fill = element("div");
  fill.style.width = `${100 * Math.max(0, Math.min(1, share || 0))}%`;
  return element("div", { className: "track", "aria-hidden": "true" }, fill);
}

/** One line of a `.bars` chart. */
export function bar(label: string, share: number, value: string, backend?: string): HTMLElement {
  const parts = [element("span", {}, label), track(share), element("span", {}, value)];
  return element("div", { className: "bar", "data-backend": backend }, ...parts);
}

/** A row of a `.results` table. On a phone each cell shows its column's heading, so it carries a copy. */
export function resultRow(table: HTMLTableElement, head: Node, cells: string[], problem?: string): HTMLElement {
  const labels = [...table.rows[0].cells].slice(1).map((cell) => cell.textContent ?? "");
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, head),
    ...cells.map((text, i) => element("td", { "data-label": labels[i] }, text)),
    problem !== undefined && element("td", { className: "bad", colSpan: labels.length - cells.length }, problem),
  );
}
