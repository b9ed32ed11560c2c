// Finds a table's header, its column of texts and its column of labels, and says when it cannot be sure of them.
import { labelKey, textKey } from "../texts/keys.js";
import { type Row, usualWidth } from "./rows.js";

export interface Layout {
  /** The header's index among the rows, or -1. Rows above it are titles. */
  header: number;
  text: number;
  label: number;
}
export interface Table {
  rows: Row[];
  /** The usual number of cells in a row. */
  width: number;
  layout: Layout;
  /** Why the user should check the layout. */
  doubt?: string;
}

/** Headings, the surest first. */
const TEXT_NAMES = [
  /^texts?$/,
  /^(sentence|review|message|comment|content|tweet|body|question|utterance|query|description|phrase|feedback|headline|title|subject|example|document|input)s?$|\btext$/,
];
const LABEL_NAMES = [
  /^labels?$/,
  /^(class(es)?|categor(y|ies)|(sentiment|intent|tag|topic|target|type|rating|star|emotion|polarity|genre)s?)$|\b(label|class|category)\b/,
];
/** How far down a header is looked for. */
export const MOST_TITLE_ROWS = 20;
/** How many rows show what a column holds. */
const SAMPLED_ROWS = 1000;

const isNumber = (cell: string) => /^[-+]?\d+([.,]\d+)?$/.test(cell);
const isDate = (cell: string) => /^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}/.test(cell);

/** The columns whose headings are the surest of `names`. */
function columnsNamed({ cells }: Row, names: RegExp[]): number[] {
  const headings = cells.map((cell) => (cell.length > 40 ? "" : textKey(cell.replace(/[_#*:]/g, " "))));
  const isShort = (heading: string) => heading.split(" ").length <= 2;
  const found = names.map((name) =>
    headings.flatMap((heading, i) => (isShort(heading) && name.test(heading) ? i : [])),
  );
  return found.find((columns) => columns.length) ?? [];
}

/** Whether no row below has the same value in that column. */
function isAlone(rows: Row[], at: number, column: number): boolean {
  const key = labelKey(rows[at].cells[column] ?? "");
  return !rows.slice(at + 1).some(({ cells }) => labelKey(cells[column] ?? "") === key);
}

/** The first row that names both columns; failing that, the first full row, if it names one. */
function namedHeader(rows: Row[], first: number): number {
  const namesIn = (row: Row) => [TEXT_NAMES, LABEL_NAMES].map((names) => columnsNamed(row, names));
  const both = rows.slice(0, MOST_TITLE_ROWS).findIndex((row) => namesIn(row).every((columns) => columns.length));
  if (both >= 0) return both;
  // A class may be called "question", but then it comes again.
  const named = namesIn(rows[first]).flat();
  return named.some((column) => isAlone(rows, first, column)) ? first : -1;
}

interface Column {
  index: number;
  /** The mean number of letters in a cell. */
  letters: number;
  /** Several words to a cell, and few repeats. */
  isProse: boolean;
  /** A few values, each several times. */
  isCategory: boolean;
}

/** The columns that are not empty. */
function describeColumns(body: Row[], width: number): Column[] {
  const columns = Array.from({ length: width }, (_, index) => {
    const values = body.map(({ cells }) => cells[index]?.slice(0, 200)).filter(Boolean);
    const mean = (measure: (cell: string) => number) =>
      values.reduce((sum, cell) => sum + measure(cell), 0) / values.length;
    const distinct = new Set(values.map(labelKey)).size;
    const repeats = distinct <= Math.max(2, values.length * 0.7);
    const letters = mean((cell) => cell.match(/\p{L}/gu)?.length ?? 0);
    const isProse = !repeats && letters > 5 && mean((cell) => cell.split(" ").length) > 2.5;
    return { index, letters, isProse, isCategory: repeats && distinct > 1 && mean((cell) => +isDate(cell)) < 0.5 };
  });
  return columns.filter(({ letters }) => !Number.isNaN(letters));
}

interface Choice {
  column: number;
  isSure: boolean;
}

function chooseText(columns: Column[], named: number[]): Choice {
  if (named.length === 1) return { column: named[0], isSure: true };
  const candidates = named.length ? columns.filter(({ index }) => named.includes(index)) : columns;
  const [longest, next] = candidates.toSorted((a, b) => b.letters - a.letters);
  if (!longest) return { column: named[0] ?? 0, isSure: false };
  const hasNoRival = !next || (!next.isProse && (longest.isProse || (next.isCategory && !longest.isCategory)));
  return { column: longest.index, isSure: !named.length && longest.letters > 0 && hasNoRival };
}

function chooseLabel(columns: Column[], named: number[], text: number): Choice {
  if (named.length) return { column: named[0], isSure: named.length === 1 };
  const others = columns.filter(({ index }) => index !== text);
  const categories = others.filter(({ isCategory }) => isCategory);
  const column = (categories[0] ?? others.at(-1))?.index ?? (text === 0 ? 1 : 0);
  return { column, isSure: categories.length === 1 };
}

export function findLayout(rows: Row[]): Table {
  const { width } = usualWidth(rows);
  const filled = (row: Row) => row.cells.filter(Boolean).length;
  const first = rows.findIndex((row) => filled(row) > 1 && row.cells.length >= Math.min(width, 3));
  if (first < 0) {
    throw new Error(
      "it has only one column; each row needs a text and a label, with a comma, semicolon or tab between",
    );
  }
  let header = namedHeader(rows, first);
  const named = (names: RegExp[]) => (header < 0 ? [] : columnsNamed(rows[header], names));
  const start = header < 0 ? first : header + 1;
  const body = rows.slice(start, start + SAMPLED_ROWS);
  const columns = describeColumns(body, header < 0 ? width : rows[header].cells.length);

  const labelNames = named(LABEL_NAMES);
  const textNames = named(TEXT_NAMES).filter((column) => !labelNames.includes(column));
  const unlabelled = columns.filter(({ index }) => !labelNames.includes(index));
  const text = chooseText(unlabelled, textNames);
  const label = chooseLabel(columns, labelNames, text.column);

  let doubt: string | undefined;
  if (header < 0 && isAlone(rows, first, label.column)) {
    const { line, cells } = rows[first];
    if (cells.every((cell) => cell.split(" ").length <= 2 && !isNumber(cell))) header = first;
    const isAboveNumbers = body.slice(1).every((row) => isNumber(row.cells[label.column] ?? "0"));
    if (header < 0 || !isAboveNumbers)
      doubt = `Line ${line} may be a header or an example: no other row has its label.`;
  }
  if (!label.isSure) doubt = "It is not clear which column holds the labels.";
  if (!text.isSure) doubt = "It is not clear which column holds the texts.";
  return { rows, width, layout: { header, text: text.column, label: label.column }, doubt };
}
