// From a prompt, in any of its three forms, to token ids that fit the model.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Encoder } from "../tokenizer/encoder.js";
import { noVocabulary } from "../tokenizer/tokenizer.js";
import type { ChatTemplate } from "./chat-template.js";
import type { Defaults } from "./defaults.js";
import type { Message, Prompt } from "./types.js";

/** All that a model's files hold besides its network. With no tokenizer, a model takes and gives token ids only. */
export interface Conventions {
  encoder?: Encoder;
  template?: ChatTemplate;
  defaults: Defaults;
}

export type CheckedPrompt = { text: string } | { messages: Message[] } | { ids: number[] };

interface Sizes {
  contextLength: number;
  vocabulary: number;
}

/** A copy. */
export function checkIds(ids: ArrayLike<unknown>): number[] {
  check.expect(Array.isArray(ids) || ArrayBuffer.isView(ids), "the ids", "an array", ids);
  return Array.from(ids, (id) => check.whole(id, "each token id"));
}

function checkMessage(message: Message, at: number): Message {
  const name = `message ${at}`;
  check.expect(typeof message === "object" && message !== null, name, "{ role, content }", message);
  check.text(message.role, `the role of ${name}`);
  check.text(message.content, `the content of ${name}`);
  // A template may read other fields too.
  return { ...message, role: message.role, content: message.content };
}

export function checkPrompt(prompt: Prompt, name = "the prompt"): CheckedPrompt {
  if (typeof prompt === "string") return { text: prompt };
  const isList = Array.isArray(prompt) || ArrayBuffer.isView(prompt);
  check.expect(isList, name, "a string, an array of messages or an array of token ids", prompt);
  if (prompt.length === 0 || typeof prompt[0] === "number") return { ids: checkIds(prompt) };
  return { messages: Array.from(prompt as Message[], checkMessage) };
}

/** `isWhole` is false for ids that are only the start of a text. */
export function checkFit(ids: number[], { contextLength, vocabulary }: Sizes, isWhole = true): number[] {
  if (ids.length === 0) throw new RlxError("argument", "the prompt is empty: it must have at least one token");
  if (ids.length > contextLength) {
    const count = isWhole ? `${ids.length} tokens, which is more` : "more tokens";
    throw new RlxError("limit", `the prompt has ${count} than the context of ${contextLength} holds`);
  }
  const stranger = ids.find((id) => id >= vocabulary);
  if (stranger !== undefined) {
    throw new RlxError("argument", `the token id ${stranger} is outside the model's vocabulary of ${vocabulary}`);
  }
  return ids;
}

export function templateOf({ template }: Conventions): ChatTemplate {
  if (template) return template;
  throw new RlxError("unsupported", "the model has no chat template, so it takes no messages: give it a string");
}

export async function idsOf(prompt: CheckedPrompt, conventions: Conventions, sizes: Sizes): Promise<number[]> {
  if ("ids" in prompt) return checkFit(prompt.ids, sizes);
  const { encoder } = conventions;
  if (!encoder) throw noVocabulary();
  // The encoder reads little more of a text than this takes, so a huge one is refused quickly.
  const tooMany = sizes.contextLength + 1;
  const encode = (text: string, specialTokens: boolean) =>
    checkFit(encoder.encode([text], tooMany, specialTokens).ids, sizes, false);
  if ("text" in prompt) return encode(prompt.text, true);
  // A template writes the special tokens itself.
  return encode(await templateOf(conventions).render(prompt.messages, encoder.habits.roles), false);
}
