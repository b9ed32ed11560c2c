// Finds the tokens of a conversation that the assistant wrote. Few templates mark those, so this compares the whole text
// with the prompt that each answer would have followed.
import { RlxError } from "../errors.js";
import type { Encoder } from "../tokenizer/encoder.js";
import type { ChatTemplate } from "./chat-template.js";
import type { Message } from "./types.js";

export interface Reader {
  encoder: Encoder;
  template: ChatTemplate;
  endTokens: Set<number>;
  /** The most tokens that are read. */
  limit: number;
}

/** From one position up to another. */
export type Span = [start: number, end: number];

function sharedLength(a: ArrayLike<unknown>, b: ArrayLike<unknown>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/** In characters. It takes in what the template writes between the prompt and the content, such as an empty thought. */
function answerIn(text: string, prompt: string, content: string, earliest: number): Span {
  const follows = text.startsWith(prompt);
  const from = Math.max(sharedLength(prompt, text), earliest);
  // A template may trim an answer, or leave out the thinking of an earlier one.
  for (const written of [content.trim(), content.split("</think>").at(-1)!.trim()]) {
    // A prompt may end by starting the answer, as with "<think>", which the whole text then has once or not at all.
    const at = [from, text.lastIndexOf(written, from)].find((at) => at >= earliest && text.startsWith(written, at));
    const start = follows || at === undefined ? text.indexOf(written, from) : at;
    if (start >= 0) return [follows ? prompt.length : start, start + written.length];
  }
  throw new RlxError("unsupported", "the model's chat template leaves out or rewrites one of the assistant's turns");
}

/** The conversation's ids, and where each answer is among them, with its end token. */
export async function answersIn(messages: Message[], reader: Reader): Promise<{ ids: number[]; answers: Span[] }> {
  const { encoder, template, endTokens, limit } = reader;
  const render = (count: number, asks: boolean) =>
    template.render(messages.slice(0, count), encoder.habits.roles, asks);
  const text = await render(messages.length, false);
  const idsOf = (part: string) => encoder.start(part, limit, false);
  const ids = idsOf(text);
  const answers: Span[] = [];
  let reached = 0;
  for (const [at, { role, content }] of messages.entries()) {
    if (role !== "assistant") continue;
    if (at === 0) throw new RlxError("argument", "it starts with the assistant's turn, which must answer a message");
    const [start, end] = answerIn(text, await render(at, true), content, reached);
    const [before, through] = [start, end].map((length) => idsOf(text.slice(0, length)));
    // A token that reaches over an edge of the answer is the answer's.
    const first = sharedLength(before, ids);
    if (first >= ids.length) break;
    const shared = sharedLength(through, ids);
    const last = Math.min(shared < through.length ? shared + 1 : shared, ids.length);
    // Only space can come between the content and its end token. A template with no such token ends it by space alone.
    let after = last;
    const isEnd = (id: number) => endTokens.has(id) || encoder.isSpecial(id);
    while (after < ids.length && !isEnd(ids[after]) && encoder.join([ids[after]]).trim() === "") after += 1;
    answers.push([first, isEnd(ids[after]) ? after + 1 : after]);
    reached = end;
  }
  return { ids, answers };
}
