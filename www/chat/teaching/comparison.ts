// Shows answers before and after the teaching, side by side.
import type { Message } from "rlx";
import { byId, element, onEnter, onSubmit } from "../../shared/dom.js";
import { job, showStatus } from "../../shared/job.js";
import { Refusal } from "../../shared/remote.js";
import { onChoice } from "../choice.js";
import { worker } from "../connection.js";
import { answerOf, questionOf } from "../examples/example.js";
import { announce, load, onLost } from "../loading.js";
import type { Side } from "./comparing.js";
import { chosenAdapter } from "./panel.js";
import { allExamples, database } from "./store.js";

const COMPARED_EXAMPLES = 3;
const HEADINGS: Record<Side, string> = { before: "Base model", after: "With your adapter" };

const list = byId("comparisons");
const field = byId<HTMLTextAreaElement>("compare-question");
/** The id of the adapter whose answers are on show. */
let shown: string | undefined;
/** How many times examples were compared for it. Each time takes others. */
let round = 0;

function clearIfOutdated(): void {
  const id = chosenAdapter()?.id;
  if (id === shown) return;
  shown = id;
  round = 0;
  list.replaceChildren();
}

/** `wanted` is an example's own answer. */
async function compare(prompt: Message[], wanted?: string): Promise<string> {
  const adapter = chosenAdapter();
  if (!adapter) throw new Refusal("This model has no adapter to compare with.");
  const answers = { before: element("p", { dir: "auto" }), after: element("p", { dir: "auto" }) };
  const column = (side: Side) => element("div", { className: side }, element("h4", {}, HEADINGS[side]), answers[side]);
  const item = element(
    "li",
    { className: "comparison", ariaBusy: "true" },
    element("h3", { dir: "auto" }, questionOf(prompt)),
    wanted !== undefined && element("p", { className: "muted wanted" }, "Your answer: ", element("bdi", {}, wanted)),
    column("before"),
    column("after"),
  );
  list.prepend(item);
  try {
    await worker.compare(prompt, { id: adapter.id, file: adapter.file }, (side, text) => {
      answers[side].textContent = text;
    });
  } catch (error) {
    // Half a comparison would pass for a whole one.
    item.remove();
    throw error;
  }
  item.ariaBusy = "false";
  return `Before: ${answers.before.textContent}\nAfter: ${answers.after.textContent}`;
}

/** A few examples, spread over the list, with the newest among the first few. The model must be loaded. */
export async function compareOnExamples(): Promise<void> {
  const examples = allExamples();
  const total = Math.min(COMPARED_EXAMPLES, examples.length);
  if (total === examples.length) list.querySelectorAll("li:has(.wanted)").forEach((item) => item.remove());
  const offset = round++;
  for (let done = 0; done < total; done++) {
    const fromEnd = (Math.floor(((total - 1 - done) * examples.length) / total) + offset) % examples.length;
    const { messages } = examples.at(-1 - fromEnd)!;
    showStatus(`Comparing answers: ${done + 1} of ${total}…`, done / total);
    await compare(messages.slice(0, -1), answerOf(messages));
  }
}

async function compareTyped(): Promise<void> {
  const typed = field.value;
  await load();
  showStatus("Comparing answers…");
  announce(await compare([{ role: "user", content: typed.trim() }]));
  if (field.value === typed) field.value = "";
  showStatus("Ready.");
}

async function compareMore(): Promise<void> {
  if (allExamples().length === 0) throw new Refusal("There are no examples. Type a question instead.");
  await load();
  await compareOnExamples();
  showStatus("Ready.");
}

export function watchComparisons(): void {
  const submit = () => (field.value.trim() ? job(compareTyped, onLost) : field.focus());
  onSubmit("compare-form", submit);
  onEnter(field, submit);
  byId("compare-examples").onclick = () => job(compareMore, onLost);
  database.onChange(clearIfOutdated);
  onChoice(clearIfOutdated);
}
