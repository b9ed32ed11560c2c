// The dialog in which the user says where a table's header, texts and labels are.
import { byId, element, valueOf } from "../../shared/dom.js";
import { count, shorten } from "../../shared/numbers.js";
import { labelKey } from "../texts/keys.js";
import { examplesIn } from "./examples.js";
import { type Layout, MOST_TITLE_ROWS, type Table } from "./layout.js";

const PREVIEWED_ROWS = 5;

const dialog = byId<HTMLDialogElement>("columns");

const chosenLayout = (): Layout => ({
  header: Number(valueOf("column-header")),
  text: Number(valueOf("column-text")),
  label: Number(valueOf("column-label")),
});

function fillMenu(id: string, options: HTMLOptionElement[], chosen: number): void {
  byId(id).replaceChildren(...options);
  byId<HTMLSelectElement>(id).value = String(chosen);
}

function showChoices(table: Table, layout: Layout): void {
  const { rows } = table;
  const tops = rows.slice(0, Math.max(MOST_TITLE_ROWS, layout.header + 1));
  const lines = tops.map(({ line, cells }, i) => new Option(`Line ${line}: ${shorten(cells.join(", "), 40)}`, `${i}`));
  fillMenu("column-header", [new Option("None", "-1"), ...lines], layout.header);

  const { cells } = rows[layout.header] ?? rows.find((row) => row.cells.length === table.width)!;
  const width = Math.max(cells.length, table.width, layout.text + 1, layout.label + 1);
  const columns = () =>
    Array.from({ length: width }, (_, i) => new Option(`${i + 1}: ${shorten(cells[i] ?? "", 30)}`, `${i}`));
  fillMenu("column-text", columns(), layout.text);
  fillMenu("column-label", columns(), layout.label);
}

function showPreview(table: Table, layout: Layout): void {
  const isPossible = layout.text !== layout.label;
  const { examples, problems } = isPossible ? examplesIn(table, layout) : { examples: [], problems: [] };
  const rows = examples.slice(0, PREVIEWED_ROWS).map(({ line, text, label }) => {
    const cells = [String(line), shorten(text, 80), shorten(label, 30)];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  byId("column-preview").replaceChildren(...rows);
  const labels = new Set(examples.map(({ label }) => labelKey(label))).size;
  const left = problems.length ? ` ${count(problems.length, "row")} will be left out.` : "";
  byId("column-outcome").textContent = isPossible
    ? `${count(examples.length, "text")} with ${count(labels, "label")}.${left}`
    : "Choose different columns for the texts and the labels.";
  byId<HTMLButtonElement>("column-add").disabled = !examples.length;
}

/** Gives undefined if the user cancels. */
export function askForLayout(name: string, table: Table, layout: Layout, reason = ""): Promise<Layout | undefined> {
  const show = (current: Layout) => {
    showChoices(table, current);
    showPreview(table, current);
  };
  byId("columns-title").textContent = `Columns of ${name}`;
  byId("column-reason").textContent = reason;
  show(layout);
  dialog.onchange = () => show(chosenLayout());
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "add" ? chosenLayout() : undefined);
  });
}
