// A conversation whose answers the model should learn, as it is stored and shown.
import type { Message } from "rlx";
import { hashOf } from "../hash.js";

export const MOST_EXAMPLES = 5000;
export const LARGEST_FILE = 10e6;
/** Of one example. It is more than any context here holds. */
export const MOST_CHARACTERS = 50_000;

export interface Example {
  id: string;
  /** The last one is the assistant's. */
  messages: Message[];
  /** Where it was read. */
  origin?: { file: string; line: number };
  /** The key of the exchange whose answer it puts right. */
  corrects?: string;
}

function isMessage(value: unknown): value is Message {
  const { role, content } = Object(value) as Message;
  return typeof role === "string" && typeof content === "string";
}

export function isExample(value: unknown): value is Example {
  const { id, messages } = Object(value) as Example;
  return typeof id === "string" && Array.isArray(messages) && messages.length >= 2 && messages.every(isMessage);
}

export const questionOf = (messages: Message[]) => messages.findLast(({ role }) => role === "user")?.content ?? "";
export const answerOf = (messages: Message[]) => messages.at(-1)!.content;
export const lengthOf = (messages: Message[]) => messages.reduce((sum, { content }) => sum + content.length, 0);

/** The same for two examples that say the same. */
export const wordingOf = (messages: Message[]) => JSON.stringify(messages.map(({ role, content }) => [role, content]));

const digests = new WeakMap<Example, string>();

/** A short form of its wording, by which an adapter knows an example that was removed and added again. */
export function digestOf(example: Example): string {
  if (!digests.has(example)) digests.set(example, hashOf(new TextEncoder().encode(wordingOf(example.messages))));
  return digests.get(example)!;
}

export const turn = (question: string, answer: string): Message[] => [
  { role: "user", content: question },
  { role: "assistant", content: answer },
];
