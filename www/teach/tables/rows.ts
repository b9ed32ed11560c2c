// From a table's text to its rows. Papa Parse is given one row at a time, so that a stray quote spoils no other row.
import Papa from "papaparse";

export interface Row {
  /** Where it begins in the file, from 1. */
  line: number;
  /** Trimmed. At least one is not empty. */
  cells: string[];
}

/** The first wins a tie. Texts are full of commas, and seldom hold the others. */
const DELIMITERS = ["\t", ";", "|", ",", "; ", ", "];
/** How many rows decide the delimiter. */
const SAMPLED_ROWS = 200;
/** A quote that is still open after this many lines is a stray one. */
const MOST_LINES_IN_ROW = 500;

const parse = (text: string, delimiter: string) => Papa.parse(text, { delimiter, newline: "\n" });
const withPlainQuotes = (line: string, delimiter: string) =>
  Papa.parse(line, { delimiter, newline: "\n", fastMode: true }).data[0] ?? [];

/** The row that begins at `lines[first]`, and how many lines it takes. */
function rowAt(lines: string[], first: number, delimiter: string): { cells: string[]; length: number } {
  const end = Math.min(lines.length, first + MOST_LINES_IN_ROW);
  for (let last = first; last < end; last++) {
    if (last > first && !lines[last].includes('"')) continue;
    const own = lines.slice(first, last + 1);
    const { data, errors } = parse(own.join("\n").replace(/" +$/, '"'), delimiter);
    if (errors.some(({ code }) => code !== "MissingQuotes")) break;
    if (errors.length) continue;
    const [cells = []] = data;
    // Many programs write tabs with no quoting at all, and then two stray quotes can enclose whole rows.
    const isWholeRow = (line: string) => withPlainQuotes(line, delimiter).length === cells.length;
    if (delimiter === "\t" && last > first && isWholeRow(lines[first]) && isWholeRow(lines[last])) break;
    return { cells, length: own.length };
  }
  return { cells: withPlainQuotes(lines[first], delimiter), length: 1 };
}

/** The first `most` rows that are not empty. */
function rowsOf(lines: string[], delimiter: string, most: number): Row[] {
  const rows: Row[] = [];
  for (let at = 0; at < lines.length && rows.length < most;) {
    // A spreadsheet can save a million of these.
    const isEmpty = /^[\s,;|]*$/.test(lines[at]);
    const { cells, length } = isEmpty ? { cells: [], length: 1 } : rowAt(lines, at, delimiter);
    const trimmed = cells.map((cell) => cell.trim());
    if (trimmed.some(Boolean)) rows.push({ line: at + 1, cells: trimmed });
    at += length;
  }
  return rows;
}

/** The commonest number of cells above one, and the share of the rows that have it. */
export function usualWidth(rows: Row[]): { width: number; share: number } {
  const counts = new Map<number, number>();
  for (const { cells } of rows) if (cells.length > 1) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  const [width, count] = [...counts].sort((a, b) => b[1] - a[1] || a[0] - b[0])[0] ?? [1, 0];
  return { width, share: count / (rows.length || 1) };
}

/** The one that gives the most rows of one width, and leaves the fewest quotes at the ends of cells. */
function delimiterOf(lines: string[]): string {
  const scores = DELIMITERS.map((delimiter) => {
    const rows = rowsOf(lines, delimiter, SAMPLED_ROWS);
    const quoted = rows.filter(({ cells }) => cells.some((cell) => /^"|"$/.test(cell)));
    return usualWidth(rows).share * (1 - quoted.length / (rows.length || 1) / 4);
  });
  return DELIMITERS[scores.indexOf(Math.max(...scores))];
}

/** It stops after `most` rows. */
export function parseRows(text: string, most: number): Row[] {
  const lines = text.split(/\r*\n|\r/);
  // Excel's way of naming the delimiter.
  const named = /^"?sep=([^"])/i.exec(lines[0])?.[1];
  if (named) lines[0] = "";
  return rowsOf(lines, named ?? delimiterOf(lines), most);
}
