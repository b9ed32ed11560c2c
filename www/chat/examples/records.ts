// Cuts a file's text into records of JSON: its lines, the items of one array, or objects of several lines each.
import { count } from "../../shared/numbers.js";
import { MOST_EXAMPLES } from "./example.js";

export interface JsonRecord {
  /** Where it starts, from 1. */
  line: number;
  json: string;
}

type Span = [start: number, end: number];

export const JSON_LINE = /^[ \t\uFEFF]*[{[]/m;
const LINE_BREAK = /\n(?=[^\n])/g;
/** The start of a value that goes on below. */
const OPENING = /[{[]$/;
const LIST_OF_MESSAGES = /^\[\s*\{\s*"(role|from|content|value)"/i;

/** Where each item of the array that the text begins with starts and ends. Whatever follows the array is one more. */
function* itemsOf(text: string): Generator<Span> {
  let start = text.indexOf("[") + 1;
  let depth = 0;
  let isInString = false;
  for (let at = start; at < text.length && depth >= 0; at++) {
    const character = text[at];
    if (isInString) {
      if (character === "\\") at++;
      // A string that is not closed spoils only its own line.
      else isInString = character !== '"' && character !== "\n";
      continue;
    }
    if (character === '"') isInString = true;
    else if ("[{".includes(character)) depth++;
    else if ("]}".includes(character)) depth--;
    if (depth < 0 || (depth === 0 && character === ",")) {
      yield [start, at];
      start = at + 1;
    }
  }
  yield [start, text.length];
}

function* partsBefore(text: string, boundary: RegExp): Generator<Span> {
  let start = 0;
  for (const { index } of text.matchAll(boundary)) {
    yield [start, index];
    start = index;
  }
  yield [start, text.length];
}

function spansOf(text: string): Iterable<Span> {
  const trimmed = text.trim();
  const [first, second] = trimmed.split("\n", 2).map((line) => line.trim());
  if (first.startsWith("[")) {
    // A list of messages is one conversation of several, and any other list holds the file's records.
    const holdsRecords = !LIST_OF_MESSAGES.test(trimmed);
    if (holdsRecords && (second === undefined || !first.endsWith("]"))) return itemsOf(text);
  }
  return partsBefore(text, OPENING.test(first) ? /\n(?=[{[])/g : LINE_BREAK);
}

/** Lines above the JSON, such as a comment or a Markdown fence, say nothing about its form. */
function* allSpansOf(text: string): Generator<Span> {
  const offset = Math.max(0, text.search(JSON_LINE));
  yield* partsBefore(text.slice(0, offset), LINE_BREAK);
  for (const [start, end] of spansOf(text.slice(offset))) yield [offset + start, offset + end];
}

/** `text` has "\n" for its line breaks. Throws as soon as there are too many. */
export function recordsOf(text: string): JsonRecord[] {
  const records: JsonRecord[] = [];
  let line = 1;
  let counted = 0;
  for (const [start, end] of allSpansOf(text)) {
    const json = text.slice(start, end).trimStart();
    if (!json) continue;
    for (; counted < end - json.length; counted++) if (text[counted] === "\n") line++;
    records.push({ line, json: json.trimEnd().replace(/,$/, "") });
    if (records.length > MOST_EXAMPLES) throw new Error(`it has more than ${count(MOST_EXAMPLES, "record")}`);
  }
  return records;
}
