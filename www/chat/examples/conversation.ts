// From one JSON value, in any of the usual forms of training data, to a conversation.
import type { Message } from "rlx";
import { count, shorten } from "../../shared/numbers.js";
import { MOST_CHARACTERS, lengthOf } from "./example.js";

type Fields = Map<string, unknown>;

const LISTS = ["messages", "conversations", "conversation"];
const QUESTIONS = ["prompt", "instruction", "question", "query", "user", "input"];
/** Alpaca's and Dolly's text that a question is about. */
const ATTACHMENTS = ["input", "context"];
const ANSWERS = ["completion", "response", "answer", "output", "assistant"];
const SYSTEM = ["system", "system_prompt"];
const SPEAKERS = ["role", "from"];
const CONTENTS = ["content", "value", "text"];
const ROLES = {
  system: ["system", "developer"],
  user: ["user", "human"],
  assistant: ["assistant", "gpt", "chatgpt", "model", "bot", "ai"],
};

const isObject = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const plain = (name: string) => name.trim().toLowerCase();
const quoted = (text: string) => `"${shorten(text, 30)}"`;
const isFilled = (value: unknown) => (Array.isArray(value) ? value.length > 0 : Boolean(value));

/** Exports of tables write null for the fields that a row lacks. */
const fieldsOf = (value: object): Fields =>
  new Map(Object.entries(value).flatMap(([key, field]) => (field === null ? [] : [[plain(key), field]])));
const keyAmong = (fields: Fields, keys: string[]) => keys.find((key) => fields.has(key));

export const isLoneMessage = (value: unknown) =>
  isObject(value) && [SPEAKERS, CONTENTS].every((keys) => keyAmong(fieldsOf(value), keys));

function textOfPart(part: unknown, name: string): string {
  const text = isObject(part) ? fieldsOf(part).get("text") : undefined;
  if (typeof text !== "string") throw new Error(`${name} is a list of something other than text parts`);
  return text;
}

function textOf(value: unknown, name: string): string {
  if (value === undefined) return "";
  if (typeof value === "boolean" || Number.isSafeInteger(value)) return String(value);
  const text = Array.isArray(value) ? value.map((part) => textOfPart(part, name)).join("\n") : value;
  if (typeof text !== "string") throw new Error(`${name} is not text; write it as a string, in double quotes`);
  return text.replace(/\r\n?/g, "\n").normalize().trim();
}

function said(role: string, value: unknown, name: string): Message[] {
  const content = textOf(value, name);
  if (!content && role !== "system") throw new Error(`${name} is empty`);
  return content ? [{ role, content }] : [];
}

function readMessage(value: unknown, index: number): Message[] {
  const name = `message ${index + 1}`;
  if (!isObject(value)) throw new Error(`${name} is not an object with a "role" and a "content"`);
  const fields = fieldsOf(value);
  const speaker = fields.get(keyAmong(fields, SPEAKERS) ?? "role");
  if (typeof speaker !== "string") throw new Error(`${name} has no "role"`);
  const [role] = Object.entries(ROLES).find(([, names]) => names.includes(plain(speaker))) ?? [];
  if (!role) throw new Error(`${name} has the role ${quoted(speaker)}, which is not system, user or assistant`);
  if (isFilled(fields.get("tool_calls")) || fields.has("function_call")) {
    throw new Error(`${name} calls a tool, which cannot be taught here`);
  }
  if (role === "assistant" && fields.get("weight") === 0) {
    throw new Error(`${name} has a weight of 0, but every answer of an example is learnt`);
  }
  const key = keyAmong(fields, CONTENTS);
  if (!key) throw new Error(`${name} has no "content"`);
  return said(role, fields.get(key), name);
}

function readSide(fields: Fields, key: string, role: string): Message[] {
  const value = fields.get(key);
  return Array.isArray(value) && value.some(isLoneMessage) ? value.flatMap(readMessage) : said(role, value, `"${key}"`);
}

function readPair(fields: Fields): Message[] {
  const [question, answer] = [keyAmong(fields, QUESTIONS), keyAmong(fields, ANSWERS)];
  if (!question && !answer) {
    const keys = [...fields.keys()].slice(0, 5).map(quoted).join(", ") || "no fields";
    throw new Error(`it has ${keys}, but needs "messages", or "prompt" and "completion"`);
  }
  if (!answer) throw new Error(`it has "${question}" but no answer, such as "completion"`);
  if (!question) throw new Error(`it has "${answer}" but no question, such as "prompt"`);
  if (isFilled(fields.get("history"))) throw new Error('it has a "history"; write the conversation as "messages"');
  const asked = readSide(fields, question, "user");
  for (const key of ATTACHMENTS.filter((key) => key !== question)) {
    const attached = textOf(fields.get(key), `"${key}"`);
    if (attached && asked.length > 0) asked.at(-1)!.content += `\n\n${attached}`;
  }
  return [...asked, ...readSide(fields, answer, "assistant")];
}

function readList(fields: Fields, key: string): Message[] {
  const list = fields.get(key);
  if (!Array.isArray(list)) throw new Error(`"${key}" is not a list of messages`);
  return list.flatMap(readMessage);
}

function readMessages(value: unknown): Message[] {
  if (Array.isArray(value)) return value.flatMap(readMessage);
  if (!isObject(value)) throw new Error("it is not an object or a list of messages");
  if (isLoneMessage(value)) throw new Error('it is one message; put a whole conversation in a list named "messages"');
  const fields = fieldsOf(value);
  const list = keyAmong(fields, LISTS);
  const messages = list ? readList(fields, list) : readPair(fields);
  const system = keyAmong(fields, SYSTEM);
  if (!system || messages[0]?.role === "system") return messages;
  return [...said("system", fields.get(system), `"${system}"`), ...messages];
}

/** The list in a file such as {"data": [...]}, which only wraps its examples. */
export function wrappedList(value: unknown): unknown[] | undefined {
  if (!isObject(value)) return undefined;
  const [list, ...others] = Object.values(value);
  if (others.length > 0 || !Array.isArray(list) || list.length === 0) return undefined;
  const holdsExample = (item: unknown) =>
    Array.isArray(item) || (isObject(item) && keyAmong(fieldsOf(item), [...LISTS, ...ANSWERS]));
  return list.some(holdsExample) ? list : undefined;
}

/** Throws, with the cause, for what cannot be learnt. What follows the last answer teaches nothing, and is left out. */
export function conversationOf(value: unknown): Message[] {
  const all = readMessages(value);
  const messages = all.slice(0, all.findLastIndex(({ role }) => role === "assistant") + 1);
  if (messages.length === 0) throw new Error("it has no answer from the assistant");
  if (!messages.some(({ role }) => role === "user"))
    throw new Error("it has no message from the user before an answer");
  if (lengthOf(messages) > MOST_CHARACTERS) throw new Error(`it has more than ${count(MOST_CHARACTERS, "character")}`);
  return messages;
}
