// Shows the conversation. What the model writes is only ever the content of a text node.
import { byId, element, smallButton } from "../shared/dom.js";
import { count, figure } from "../shared/numbers.js";
import { shortName } from "./choice.js";
import { answerOf } from "./examples/example.js";
import { correct } from "./examples/writing.js";
import type { Exchange } from "./exchange.js";
import { stored } from "./store.js";
import { allExamples } from "./teaching/store.js";

const ENDINGS: Record<Exchange["ending"], string> = {
  unfinished: "This answer is not finished.",
  ended: "",
  stopped: "Stopped.",
  full: "The answer is cut short, as the model's context is full.",
  continued: "This model has no chat template, so it continues your text and does not see earlier messages.",
};
const DAMAGED = "This part of the stored conversation is damaged, and cannot be shown.";
/** A reader who is this near the end is following the answer. */
const NEAR_END_PX = 40;

const items = new Map<string, HTMLElement>();
/** The exchange that this tab is writing, which is ahead of what is stored. */
let live: [key: string, exchange: Exchange] | undefined;
/** The answers that the user would rather have had, by their exchanges' keys. */
let corrections = new Map<string | undefined, string>();

export function noteOf({ model, tokens, tokensPerSecond, ending, leftOut }: Exchange, isLive = false): string {
  const speed = tokensPerSecond > 0 ? `, ${figure(tokensPerSecond)} tokens/s` : "";
  const first = leftOut === 1 ? "message and its answer" : `${leftOut} messages and their answers`;
  const notes = [
    tokens > 0 && `${count(tokens, "token")}${speed}, from ${shortName(model)}.`,
    leftOut > 0 && `The model did not see your first ${first}, as its context has no room for them.`,
    !(isLive && ending === "unfinished") && ENDINGS[ending],
  ];
  return notes.filter(Boolean).join(" ");
}

function newItem(key: string): HTMLElement {
  return element(
    "li",
    { className: "exchange" },
    element("h3", { className: "spoken" }, "You"),
    element("p", { className: "question", dir: "auto" }),
    element("h3", { className: "spoken" }, "The model"),
    element("p", { className: "answer", dir: "auto" }),
    element("p", { className: "hint correction", dir: "auto" }),
    element(
      "div",
      { className: "row" },
      element("p", { className: "muted note" }),
      smallButton("Correct it", () => correct(key)),
    ),
  );
}

/** Text that only grows is appended, so that a selection in it lasts. */
function setText(item: HTMLElement, part: string, text: string): void {
  const target = item.querySelector(part)!;
  const node = target.firstChild as Text | null;
  if (node && text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else target.textContent = text;
}

function fill(item: HTMLElement, exchange: Exchange | undefined, isLive: boolean): void {
  item.ariaBusy = String(isLive);
  for (const part of [...item.children].slice(0, -1)) (part as HTMLElement).hidden = !exchange;
  item.querySelector("button")!.hidden = !exchange || isLive;
  setText(item, ".question", exchange?.question ?? "");
  setText(item, ".answer", exchange?.answer ?? "");
  setText(item, ".note", exchange ? noteOf(exchange, isLive) : DAMAGED);
}

function keepingEndInView(change: () => void): void {
  const view = byId("transcript");
  const isFollowing = view.scrollHeight - view.scrollTop - view.clientHeight < NEAR_END_PX;
  change();
  if (isFollowing) scrollToEnd();
}

export function scrollToEnd(): void {
  byId("transcript").scrollTop = byId("transcript").scrollHeight;
}

export function showConversation(): void {
  const exchanges = new Map([...stored(), ...(live ? [live] : [])]);
  const list = byId("exchanges");
  keepingEndInView(() => {
    for (const [key, item] of items) {
      if (exchanges.has(key)) continue;
      item.remove();
      items.delete(key);
    }
    for (const [at, [key, exchange]] of [...exchanges].entries()) {
      const item = items.get(key) ?? newItem(key);
      items.set(key, item);
      fill(item, exchange, key === live?.[0]);
      setText(item, ".correction", corrections.has(key) ? `Your correction: ${corrections.get(key)}` : "");
      if (list.children[at] !== item) list.insertBefore(item, list.children[at] ?? null);
    }
    byId("empty").hidden = exchanges.size > 0;
  });
}

export function showCorrections(): void {
  corrections = new Map(allExamples().map(({ corrects, messages }) => [corrects, answerOf(messages)]));
  showConversation();
}

export function showLive(key: string, exchange: Exchange): void {
  live = [key, exchange];
  const item = items.get(key);
  if (item) keepingEndInView(() => fill(item, exchange, true));
  else showConversation();
}

/** The stored exchange shows from the next change on. */
export function endLive(): void {
  live = undefined;
}
