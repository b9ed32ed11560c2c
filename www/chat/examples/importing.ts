// Adds the examples in the user's files, and reports on each file.
import { byId, element, smallButton } from "../../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../../shared/files.js";
import { newId } from "../../shared/ids.js";
import { job, showStatus } from "../../shared/job.js";
import { count, megabytes } from "../../shared/numbers.js";
import { isAbort, messageOf } from "../../shared/remote.js";
import { worker } from "../connection.js";
import { openAdapter } from "../teaching/panel.js";
import { allExamples, saveExamples } from "../teaching/store.js";
import { type Example, LARGEST_FILE, MOST_EXAMPLES, wordingOf } from "./example.js";
import type { Reading } from "./read.js";

const LISTED_PROBLEMS = 100;

function problemList(problems: Reading["problems"]): HTMLElement {
  const lines = problems.slice(0, LISTED_PROBLEMS).map(({ line, cause }) => `Line ${line}: ${cause}.`);
  if (problems.length > lines.length) lines.push(`…and ${(problems.length - lines.length).toLocaleString("en")} more.`);
  return element("ul", { className: "plain bad", tabIndex: 0 }, ...lines.map((line) => element("li", {}, line)));
}

function report(summary: HTMLElement, added: Example[] = [], problems: Reading["problems"] = []): void {
  const item = element("li", { className: "report" }, summary, problems.length > 0 && problemList(problems));
  const close = (removed: Example[]) => {
    item.remove();
    if (removed.length > 0) void saveExamples([], removed);
    byId("choose-examples").focus();
  };
  const undo = added.length > 0 && smallButton("Undo", () => close(added));
  const dismiss = smallButton("Dismiss", () => close([]));
  item.append(element("div", { className: "row" }, undo, dismiss));
  byId("file-reports").append(item);
}

async function addFile(file: File): Promise<void> {
  if (file.size > LARGEST_FILE) throw new Error(`it is larger than ${megabytes(LARGEST_FILE)}`);
  const { conversations, problems } = await worker.readExamples(file);
  const present = allExamples();
  const known = new Set(present.map(({ messages }) => wordingOf(messages)));
  const added: Example[] = [];
  for (const { line, messages } of conversations) {
    const wording = wordingOf(messages);
    if (!known.has(wording)) added.push({ id: newId(), messages, origin: { file: file.name, line } });
    known.add(wording);
  }
  if (present.length + added.length > MOST_EXAMPLES) {
    throw new Error(`with it there would be more than ${count(MOST_EXAMPLES, "example")}`);
  }
  if (added.length > 0) await saveExamples(added);
  const repeats = conversations.length - added.length;
  const notes = [
    `Added ${count(added.length, "example")} from ${file.name}.`,
    repeats > 0 && `Skipped ${count(repeats, "repeat")}.`,
    problems.length > 0 && `Left out ${count(problems.length, "line")}:`,
  ];
  report(element("p", {}, notes.filter(Boolean).join(" ")), added, problems);
}

async function addFiles(picked: Picked[]): Promise<void> {
  byId("file-reports").replaceChildren();
  for (const { file } of picked) {
    showStatus(`Reading ${file.name}…`);
    try {
      await addFile(file);
    } catch (error) {
      if (isAbort(error)) throw error;
      report(element("p", { className: "bad" }, `Nothing was added from ${file.name}: ${messageOf(error)}.`));
    }
  }
  showStatus("Ready.");
}

function receive(picked: Picked[]): Promise<void> {
  const isAdapter = picked.some(({ file }) => /\.(zip|safetensors)$/i.test(file.name));
  return isAdapter ? openAdapter(picked) : job(() => addFiles(picked));
}

export function watchFiles(): void {
  byId("choose-examples").onclick = () => pickFiles({}, receive);
  acceptDrops(byId("teaching"), receive);
}
