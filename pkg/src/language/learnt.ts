// Finds the tokens of a conversation that the assistant wrote. Few templates say, and an answer's words may occur
// anywhere. So the conversation is rendered once more with a mark after each message's content. A turn then starts where
// a prompt that ended with the message before it would end, and runs to the first end token after its own mark.
import { RlxError } from "../errors.js";
import type { Encoder } from "../tokenizer/encoder.js";
import type { ChatTemplate } from "./chat-template.js";
import type { Message } from "./types.js";

export interface Reader {
  encoder: Encoder;
  template: ChatTemplate;
  endTokens: Set<number>;
}

/** From one position up to another. */
type Span = [start: number, end: number];

/** Positions in a text, or among its tokens. */
interface Turn {
  start: number;
  contentEnd: number;
  /** The turn ends before this. */
  bound: number;
}

function sharedLength(a: ArrayLike<unknown>, b: ArrayLike<unknown>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

const unreadable = () =>
  new RlxError(
    "unsupported",
    "the model's chat template leaves out or rewrites a message, so its answers cannot be found",
  );

/** A mark goes before any closing space, which a template may trim. An empty content may be left out, and so has none. */
function withMarks(messages: Message[], mark: string): Message[] {
  return messages.map((message, at) => {
    const kept = message.content.trimEnd();
    if (kept === "" && messages[at + 1]?.role !== "assistant") return message;
    return { ...message, content: `${kept}${mark}${at}${mark}${message.content.slice(kept.length)}` };
  });
}

async function turnsIn(text: string, messages: Message[], { encoder, template }: Reader): Promise<Turn[]> {
  let mark = "Mark";
  while (text.includes(mark)) mark += `${mark.length}x`;
  const marked = withMarks(messages, mark);
  const render = async (count: number, asks: boolean) =>
    (await template.render(marked.slice(0, count), encoder.habits.roles, asks)).split(mark);

  // Pieces of the text alternate with the numbers of the messages that end there.
  const pieces = await render(messages.length, false);
  if (pieces.filter((_, at) => at % 2 === 0).join("") !== text) throw unreadable();
  const ends = new Map<number, number>();
  for (let at = 1, length = 0; at < pieces.length; at += 2)
    ends.set(Number(pieces[at]), (length += pieces[at - 1].length));

  /** By a message's role, what a prompt has after its content and any space, which may be the message's own. */
  const openings = new Map<string, string>();
  const turns: Turn[] = [];
  for (const [at, { role, content }] of messages.entries()) {
    if (role !== "assistant") continue;
    if (at === 0) throw new RlxError("argument", "it starts with the assistant's turn, which must answer a message");
    const asker = messages[at - 1].role;
    let asked = ends.get(at - 1);
    if (asked === undefined || (content.trim() !== "" && !ends.has(at))) throw unreadable();
    while (/\s/.test(text.charAt(asked))) asked += 1;
    if (!openings.has(asker)) openings.set(asker, (await render(at, true)).at(-1)!.trimStart());
    const opening = openings.get(asker)!;
    let start = asked + sharedLength(opening, text.slice(asked, asked + opening.length));
    const contentEnd = ends.get(at) ?? start;
    // A prompt may go on to begin the answer, as with "<think>", and the content may happen to start like that.
    if (start < asked + opening.length && text.endsWith(content.trim(), contentEnd)) {
      start = Math.min(start, contentEnd - content.trim().length);
    }
    turns.push({ start, contentEnd, bound: ends.get(at + 1) ?? text.length });
  }
  return turns;
}

/** Gives, for a position in a text, how many of its tokens lie wholly before it. Each should be near the last. */
function tokenCounter(encoder: Encoder, text: string): (position: number) => number {
  // Added tokens cut a text into sections that are encoded apart.
  const sections = encoder.sections(text);
  const encoded: number[][] = [];
  const idsAt = (at: number) => (encoded[at] ??= encoder.idsIn(sections[at]));
  const endOf = (at: number) => sections[at].start + sections[at].text.length;
  let [current, before] = [0, 0];
  return (position) => {
    while (current > 0 && position < endOf(current - 1)) before -= idsAt(--current).length;
    while (current < sections.length && position >= endOf(current)) before += idsAt(current++).length;
    const section = sections[current];
    if (!section || section.token || position <= section.start) return before;
    const part = { ...section, text: section.text.slice(0, position - section.start) };
    return before + sharedLength(encoder.idsIn(part), idsAt(current));
  };
}

/** Where each answer is among `ids`, with its end token. Those are the first ids of `text`, the rendered messages. */
export async function answersIn(messages: Message[], text: string, ids: number[], reader: Reader): Promise<Span[]> {
  const { encoder, endTokens } = reader;
  const tokensBefore = tokenCounter(encoder, text);
  const answers: Span[] = [];
  for (const turn of await turnsIn(text, messages, reader)) {
    const first = tokensBefore(turn.start);
    if (first >= ids.length) break;
    const last = turn.contentEnd > turn.start ? tokensBefore(turn.contentEnd - 1) + 1 : first;
    const following = ids.slice(last, tokensBefore(turn.bound));
    // With none of the model's end tokens, a turn ends in space, and perhaps in a special token of the template's.
    let count = following.findIndex((id) => endTokens.has(id)) + 1;
    if (count === 0) {
      while (count < following.length && encoder.join([following[count]]).trim() === "") count += 1;
      count += Number(encoder.isSpecial(following[count]));
    }
    answers.push([first, Math.min(last + count, ids.length)]);
  }
  return answers;
}
