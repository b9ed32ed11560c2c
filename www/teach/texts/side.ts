// The Texts side of the page.
import { byId, element, onEnter, valueOf } from "../../shared/dom.js";
import { acceptDrops, pickFiles } from "../../shared/files.js";
import { placement } from "../../shared/hub.js";
import { job, showStatus } from "../../shared/job.js";
import { count, shorten } from "../../shared/numbers.js";
import { Refusal } from "../../shared/remote.js";
import { showCards } from "../cards.js";
import { worker } from "../connection.js";
import { Panel, verdict } from "../panel.js";
import { type Course, classesToLearn, teach } from "../run.js";
import type { Side } from "../sides.js";
import { addTables } from "../tables/importing.js";
import { addTexts, linesOf, summaryOf } from "./adding.js";
import { TextCard } from "./card.js";
import { split } from "./exam.js";
import { labelKey } from "./keys.js";
import { showExam } from "./results.js";
import { SAMPLE } from "./sample.js";
import { type Settings, type TextClassifier, store } from "./store.js";
import type { Scope } from "./training.js";

const PREFIX = "text-";
const USUAL_EPOCHS: Record<Scope, number> = { head: 30, layers: 4, all: 4 };
const MOST_TRIED = 200;

const readSettings = (): Settings => ({
  model: valueOf("text-model"),
  scope: valueOf("text-scope") as Scope,
  epochs: Number(valueOf("text-epochs")),
  share: Number(valueOf("text-share")),
});

const cards = showCards(store, PREFIX, (item) => new TextCard(item));
const panel = new Panel<TextClassifier>(store, {
  prefix: PREFIX,
  fileName: "text-classifier.zip",
  series: [
    { label: "Training loss", colour: "accent" },
    { label: "Held-out loss", colour: "webgl" },
  ],
  exampleIds: ({ textIds }) => textIds,
  open: async (file) => ({ ...(await worker.openTextClassifier(file, placement(), showStatus)), losses: [] }),
  onShow: showExam,
});

function plan(): Course<TextClassifier> {
  // Whoever types an example and presses Train means it to count.
  for (const card of cards.values()) card.addTyped();
  const all = classesToLearn(store, labelKey);
  const classes = all.map(({ name }) => name);
  const textIds = all.map(({ examples }) => examples.map(({ id }) => id));
  const { share, ...settings } = readSettings();
  const byClass = all.map(({ examples }) => examples.map(({ text }) => text));
  const lesson = { classes, ...split(byClass, share / 100), ...settings };
  return async (from, onLoss, curves) => {
    const { file, exam } = await worker.trainOnTexts(lesson, from, placement(), onLoss, showStatus);
    const [losses, heldOutLosses] = curves();
    return { file, classes, textIds, exam, losses, heldOutLosses };
  };
}

function tryTyped(): Promise<void> {
  return panel.trial(async () => {
    const lines = linesOf(valueOf("text-query"));
    if (!lines.length) throw new Refusal("Type a text to classify.");
    if (lines.length > MOST_TRIED) throw new Refusal(`Try at most ${MOST_TRIED} lines at a time.`);
    const classifier = panel.inUse();
    const chances = await worker.classifyTexts(classifier, lines, placement(), showStatus);
    const guesses = lines.map((text, i) => {
      const parts = [element("p", {}, shorten(text, 400)), verdict(classifier.classes, chances[i])];
      return element("li", { className: "text-guess" }, ...parts);
    });
    panel.addGuesses(classifier, ...guesses);
    byId<HTMLTextAreaElement>("text-query").value = "";
  });
}

function addSample(): Promise<void> {
  return job(async () => {
    const offers = Object.entries(SAMPLE).flatMap(([label, lines]) => lines.map((text) => ({ text, label })));
    const addition = addTexts(offers);
    await Promise.all([addition.saved, store.deletePlaceholders()]);
    showStatus(summaryOf(addition));
  });
}

function deleteAll(): void {
  const { length } = store.allExamples();
  if (length && !confirm(`Delete every class and its texts, ${count(length, "text")} in all?`)) return;
  void store.deleteClasses(store.allClasses());
  store.addPlaceholders();
  byId("reports").replaceChildren();
  showStatus("Ready.");
}

byId("text-scope").oninput = () =>
  (byId<HTMLInputElement>("text-epochs").valueAsNumber = USUAL_EPOCHS[readSettings().scope]);
byId("text-sample").onclick = addSample;
byId("text-clear").onclick = deleteAll;
byId("add-table").onclick = () => pickFiles({ accept: ".csv,.tsv,.tab,.txt" }, addTables);
acceptDrops(byId("text-examples"), addTables);
byId("classify").onclick = tryTyped;
onEnter(byId("text-query"), tryTyped);
acceptDrops(byId("text-trial"), (picked) =>
  /\.zip$/i.test(picked[0].file.name) ? panel.load(picked) : addTables(picked),
);

export const texts: Side = { store, prefix: PREFIX, readSettings, train: () => teach(panel, store.noun, plan) };
