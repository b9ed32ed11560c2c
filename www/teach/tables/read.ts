// From a CSV or TSV file's bytes to its rows, and a guess at what they hold.
import { decodeText } from "../../shared/decode.js";
import { count } from "../../shared/numbers.js";
import { MOST_COLUMNS, MOST_TEXTS } from "../texts/limits.js";
import { MOST_TITLE_ROWS, type Table, findLayout } from "./layout.js";
import { parseRows } from "./rows.js";

/** Throws, with the reason, for what is not a table of two columns or more. */
export function readTable(bytes: Uint8Array): Table {
  const text = decodeText(bytes);
  if (/^\s*(\[\s*)?\{\s*"/.test(text)) throw new Error("it is JSON; save it as CSV first");
  const most = MOST_TEXTS + MOST_TITLE_ROWS;
  const rows = parseRows(text.normalize(), most + 1);
  if (!rows.length) throw new Error("it is empty");
  if (rows.length > most) throw new Error(`it has more than ${count(MOST_TEXTS, "row")}`);
  const wide = rows.find(({ cells }) => cells.length > MOST_COLUMNS);
  if (wide) throw new Error(`line ${wide.line} has more than ${count(MOST_COLUMNS, "cell")}`);
  return findLayout(rows);
}
