// Shows the examples, and removes, brings back and downloads them.
import { byId, element, smallButton } from "../../shared/dom.js";
import { download } from "../../shared/files.js";
import { showNotice } from "../../shared/notices.js";
import { count, shorten } from "../../shared/numbers.js";
import { allExamples, countDamaged, database, saveExamples } from "../teaching/store.js";
import { type Example, MOST_EXAMPLES, answerOf, questionOf, wordingOf } from "./example.js";

const PAGE = 50;
const SUMMARY_CHARACTERS = 90;
const SPEAKERS: Record<string, string> = { system: "System", user: "Question", assistant: "Answer" };

const list = byId("examples");
/** They outlast a change of the list, so that an open one stays open. */
let items = new Map<Example, HTMLElement>();
/** How many of the newest are on show. */
let shown = PAGE;
/** The last removal, until a reload. */
let removed: Example[] = [];

export function removeExamples(examples: Example[]): void {
  removed = examples;
  void saveExamples([], examples);
  byId("restore-examples").focus({ preventScroll: true });
}

function restore(): void {
  const present = new Set(allExamples().map(({ messages }) => wordingOf(messages)));
  const missing = removed.filter(({ messages }) => !present.has(wordingOf(messages)));
  if (present.size + missing.length > MOST_EXAMPLES) {
    return showNotice("refusal", `That would make more than ${count(MOST_EXAMPLES, "example")}.`);
  }
  removed = [];
  void saveExamples(missing);
  byId("example-list").focus({ preventScroll: true });
}

function newItem(example: Example): HTMLElement {
  const { messages, origin, corrects } = example;
  const question = shorten(questionOf(messages), SUMMARY_CHARACTERS);
  const summary = element(
    "summary",
    {},
    element("bdi", { className: "asked" }, question),
    element("bdi", { className: "answered muted" }, shorten(answerOf(messages), SUMMARY_CHARACTERS)),
  );
  const turns = messages.flatMap(({ role, content }) => [
    element("dt", {}, SPEAKERS[role] ?? role),
    element("dd", { dir: "auto" }, content),
  ]);
  const source = origin ? `Line ${origin.line} of ${origin.file}` : corrects ? "Your correction" : "Written here";
  const details = element(
    "details",
    {},
    summary,
    element("dl", {}, ...turns),
    element("p", { className: "muted" }, source),
  );
  const remove = smallButton("✕", () => removeExamples([example]), `Remove the example “${question}”`);
  return element("li", {}, element("span", { className: "muted place" }), details, remove);
}

function show(): void {
  const view = byId("example-list");
  const { scrollTop } = view;
  const examples = allExamples();
  const first = Math.max(0, examples.length - shown);
  const hasNew = examples.length > 0 && !items.has(examples.at(-1)!);
  items = new Map(examples.slice(first).map((example) => [example, items.get(example) ?? newItem(example)]));
  const wanted = [...items.values()];
  wanted.forEach((item, at) => (item.firstChild!.textContent = String(first + at + 1)));
  const isSame = wanted.length === list.children.length && wanted.every((item, at) => list.children[at] === item);
  if (!isSame) list.replaceChildren(...wanted);

  const damaged = countDamaged();
  const damage =
    damaged > 0 ? ` ${count(damaged, "stored record is", "stored records are")} damaged and left out.` : "";
  byId("example-count").textContent =
    `${examples.length ? count(examples.length, "example") : "No examples yet"}.${damage}`;
  for (const id of ["example-list", "download-examples", "remove-examples"]) byId(id).hidden = examples.length === 0;
  byId("earlier-examples").hidden = first === 0;
  byId("restore-examples").hidden = removed.length === 0;
  byId("restore-examples").textContent = `Bring back ${count(removed.length, "example")}`;
  view.scrollTop = hasNew ? view.scrollHeight : scrollTop;
}

function downloadAll(): void {
  const lines = allExamples().map(({ messages }) => `${JSON.stringify({ messages })}\n`);
  download(new Blob(lines, { type: "application/jsonl" }), "examples.jsonl");
}

export function watchList(): void {
  byId("earlier-examples").onclick = () => {
    shown *= 3;
    show();
  };
  byId("download-examples").onclick = downloadAll;
  byId("remove-examples").onclick = () => removeExamples(allExamples());
  byId("restore-examples").onclick = restore;
  database.onChange(show);
}
