// From a file's bytes to its conversations, and the lines that hold none.
import type { Message } from "rlx";
import { decodeText } from "../../shared/decode.js";
import { conversationOf, isLoneMessage, wrappedList } from "./conversation.js";
import { JSON_LINE, recordsOf } from "./records.js";

export interface Reading {
  conversations: { line: number; messages: Message[] }[];
  problems: { line: number; cause: string }[];
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (cause) {
    if (!/^[{[]/.test(json)) throw new Error("it is not JSON, as it does not start with { or [", { cause });
    if (/^[{[\s]+['‘’“”]/.test(json))
      throw new Error('it is not JSON, which needs straight double quotes (")', { cause });
    // The parser counts lines from the record's start.
    const detail = (cause as Error).message.replace(
      / \(line \d+ column \d+\)|^JSON\.parse: | at line \d+ column.*/g,
      "",
    );
    throw new Error(`it is not valid JSON (${detail})`, { cause });
  }
}

function parseWhole(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Throws, with the reason, for a file that is not JSON at all, or has too many records. */
export function readExamples(bytes: Uint8Array): Reading {
  let text = decodeText(bytes).replace(/\r\n?/g, "\n");
  if (!text.trim()) throw new Error("it is empty");
  if (!JSON_LINE.test(text)) {
    throw new Error('it is not JSON Lines, where each line is like {"prompt": "…", "completion": "…"}');
  }
  const whole = parseWhole(text);
  if (wrappedList(whole)) {
    // Blanking the wrapper keeps the lines' numbers.
    const start = /^\s*\{\s*"(?:[^"\\]|\\.)*"\s*:/.exec(text)![0];
    text = start.replace(/[^\n]/g, "") + text.slice(start.length, text.lastIndexOf("}"));
  }
  const isOneConversation = Array.isArray(whole) && whole.some(isLoneMessage);
  const records = isOneConversation ? [{ line: 1, json: text }] : recordsOf(text);
  if (records.length === 0) throw new Error("its list is empty");
  const reading: Reading = { conversations: [], problems: [] };
  for (const { line, json } of records) {
    try {
      reading.conversations.push({ line, messages: conversationOf(parse(json)) });
    } catch (error) {
      reading.problems.push({ line, cause: (error as Error).message });
    }
  }
  return reading;
}
