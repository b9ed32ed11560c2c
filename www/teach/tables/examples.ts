// The examples in a table, once its layout is settled, and what is wrong with its other rows.
import { count, shorten } from "../../shared/numbers.js";
import { labelKey, textKey, withPlainNumber } from "../texts/keys.js";
import { LONGEST_LABEL } from "../texts/limits.js";
import type { Layout, Table } from "./layout.js";

export interface Labelled {
  text: string;
  label: string;
  line: number;
}
export interface Problem {
  line: number;
  /** It goes after "Line 7". */
  reason: string;
}

const FAILED_FORMULA = /^(NaN|#N\/A|#NAME\?|#[A-Z/0]+!)$/;

/** Gives each label its commonest spelling. */
function unifyLabels(examples: Labelled[]): Labelled[] {
  const counts = new Map<string, number>();
  for (const { label } of examples) counts.set(label, (counts.get(label) ?? 0) + 1);
  const commonest = new Map<string, string>();
  for (const [label] of [...counts].sort((a, b) => b[1] - a[1])) {
    if (!commonest.has(labelKey(label))) commonest.set(labelKey(label), label);
  }
  const spellings = new Map([...counts.keys()].map((label) => [label, commonest.get(labelKey(label))!]));
  return examples.map((example) => ({ ...example, label: spellings.get(example.label)! }));
}

export function examplesIn(table: Table, layout: Layout): { examples: Labelled[]; problems: Problem[] } {
  const headings = table.rows[layout.header]?.cells;
  const width = headings?.length ?? table.width;
  /** Files that were joined end to end repeat their header. */
  const isHeader = (cells: string[]) =>
    headings && [layout.label, layout.text].every((i) => textKey(cells[i] ?? "") === textKey(headings[i] ?? ""));

  const examples: Labelled[] = [];
  const problems: Problem[] = [];
  for (const { line, cells } of table.rows.slice(layout.header + 1)) {
    if (isHeader(cells)) continue;
    const text = cells[layout.text] ?? "";
    const label = withPlainNumber((cells[layout.label] ?? "").replace(/\s+/g, " "));
    let reason: string | undefined;
    if (cells.slice(width).some(Boolean)) {
      reason = `has ${count(cells.length, "cell")}, not ${width}. Put its text in double quotes, and double any inside it.`;
    } else if (!text) {
      reason = "has no text.";
    } else if (!label) {
      reason = `has no label: “${shorten(text)}”.`;
    } else if (FAILED_FORMULA.test(label)) {
      reason = `has ${label} in place of a label.`;
    } else if (label.length > LONGEST_LABEL) {
      reason = `has a label of over ${LONGEST_LABEL} characters: “${shorten(label)}”.`;
    }
    if (reason) problems.push({ line, reason });
    else examples.push({ text, label, line });
  }
  return { examples: unifyLabels(examples), problems };
}
