import { showBackendMenu } from "../shared/backends.js";
import type { Entry } from "../shared/database.js";
import { byId, onEnter, onSubmit } from "../shared/dom.js";
import { job, showStatus, start } from "../shared/job.js";
import { isAbort } from "../shared/remote.js";
import type { Question } from "./answering.js";
import { chosenTemperature, restoreChoice, watchChoice } from "./choice.js";
import { worker } from "./connection.js";
import { watchFiles } from "./examples/importing.js";
import { watchList } from "./examples/list.js";
import { watchWriting } from "./examples/writing.js";
import type { Exchange, Report } from "./exchange.js";
import { announce, load, loadAndSay, onLost } from "./loading.js";
import { clear, database, nextKey, save, stored } from "./store.js";
import { watchComparisons } from "./teaching/comparison.js";
import type { Handle } from "./teaching/in-use.js";
import { watchAdapter } from "./teaching/panel.js";
import { watchTeaching } from "./teaching/run.js";
import { adapterOf, isAdapterOn, database as teachingDatabase } from "./teaching/store.js";
import { endLive, noteOf, scrollToEnd, showConversation, showCorrections, showLive } from "./transcript.js";

/** How much of an answer a reload may lose. */
const SAVE_EVERY_MS = 500;
const NOTHING_YET: Report = { answer: "", ending: "unfinished", tokens: 0, tokensPerSecond: 0, leftOut: 0 };

const field = byId<HTMLTextAreaElement>("message");
let deleted: Entry[] = [];

function questionOf(text: string, model: string, temperature: number | undefined): Question {
  const earlier = stored().flatMap(([, exchange]) => (exchange?.answer ? [exchange] : []));
  const last = earlier.at(-1);
  return { text, earlier, temperature, leftOut: last?.model === model ? last.leftOut : 0 };
}

async function answer(question: Question, model: string, adapter: Handle | undefined): Promise<void> {
  const key = nextKey();
  let exchange: Exchange = { question: question.text, model, ...NOTHING_YET };
  let savedAt = -Infinity;
  let isOver = false;
  const show = (report: Report) => {
    if (isOver) return;
    exchange = { ...exchange, ...report };
    showLive(key, exchange);
    if (report.tokens > 0) showStatus("Answering…");
    // A full storage is reported once, and tried again at the end.
    if (performance.now() - savedAt < SAVE_EVERY_MS || database.failedToStore(key)) return;
    savedAt = performance.now();
    void save(key, exchange);
  };
  const showReading = (text: string, share: number) => {
    if (!isOver && exchange.tokens === 0) showStatus(text, share);
  };
  show(NOTHING_YET);
  scrollToEnd();
  try {
    const report = await worker.answer(question, adapter, showReading, show);
    exchange = { ...exchange, ...report };
    showStatus("Ready.");
  } catch (error) {
    if (isAbort(error)) exchange.ending = "stopped";
    throw error;
  } finally {
    isOver = true;
    endLive();
    // A message that got no answer goes back to where it can be changed and sent again.
    const isAnswered = exchange.tokens > 0;
    if (isAnswered) announce(`${exchange.answer}\n${noteOf(exchange)}`);
    else field.value = [question.text, field.value].filter(Boolean).join("\n");
    await save(key, isAnswered ? exchange : undefined);
  }
}

async function send(): Promise<void> {
  const temperature = chosenTemperature();
  const typed = field.value;
  const { id, name } = await load();
  const taught = isAdapterOn() ? adapterOf(id) : undefined;
  const model = taught ? `${name} with your adapter` : name;
  // The user may have typed on during a long download.
  if (field.value.startsWith(typed)) field.value = field.value.slice(typed.length);
  await answer(questionOf(typed.trim(), model, temperature), model, taught && { id: taught.id, file: taught.file });
}

function submit(): void {
  if (field.value.trim()) void job(send, onLost);
  else field.focus();
}

function setDeleted(entries: Entry[]): void {
  deleted = entries;
  byId("undo").hidden = entries.length === 0;
  field.focus();
}

onSubmit("form", submit);
onEnter(field, submit);
onSubmit("model-form", () => job(loadAndSay, onLost));
watchChoice(loadAndSay);
byId("clear").onclick = async () => {
  const entries = await clear();
  setDeleted(entries.length > 0 ? entries : deleted);
  announce("The conversation is empty.");
};
byId("undo").onclick = () => {
  void database.write(deleted);
  setDeleted([]);
};

watchWriting();
watchFiles();
watchList();
watchTeaching();
watchAdapter();
watchComparisons();

database.onChange(showConversation);
teachingDatabase.onChange(showCorrections);
await Promise.all([database.open(), teachingDatabase.open()]);
restoreChoice();
await start(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Ready.");
});
