// Adds the examples in the user's tables, and reports on each table.
import { byId, element, smallButton } from "../../shared/dom.js";
import type { Picked } from "../../shared/files.js";
import { job, showStatus } from "../../shared/job.js";
import { showError } from "../../shared/notices.js";
import { count, megabytes, shorten } from "../../shared/numbers.js";
import { Refusal, isAbort, messageOf } from "../../shared/remote.js";
import { worker } from "../connection.js";
import { type Addition, addTexts, clashOf, summaryOf, undo } from "../texts/adding.js";
import { LARGEST_TABLE, MOST_CLASSES } from "../texts/limits.js";
import { store } from "../texts/store.js";
import { askForLayout } from "./dialog.js";
import { type Labelled, type Problem, examplesIn } from "./examples.js";
import type { Layout, Table } from "./layout.js";

const LISTED_PROBLEMS = 100;
/** Among this many texts, a label that only one has is more likely a slip, or a row of totals, than a class. */
const MANY_TEXTS = 6;

function problemList(title: string, problems: Problem[]): HTMLElement | undefined {
  if (!problems.length) return undefined;
  const listed = problems.toSorted((a, b) => a.line - b.line).slice(0, LISTED_PROBLEMS);
  const items = listed.map(({ line, reason }) => element("li", {}, `Line ${line} ${reason}`));
  if (listed.length < problems.length) items.push(element("li", {}, `And ${problems.length - listed.length} more.`));
  return element(
    "details",
    { open: true },
    element("summary", {}, title),
    element("ul", { className: "plain" }, ...items),
  );
}

function loneLabels(examples: Labelled[], { newClasses, texts }: Addition): Problem[] {
  if (texts.length < MANY_TEXTS) return [];
  const lone = newClasses.filter(({ id }) => texts.filter(({ classId }) => classId === id).length === 1);
  return lone.map(({ name }) => ({
    line: examples.find(({ label }) => label === name)!.line,
    reason: `has the only text with the label “${name}”.`,
  }));
}

function describeLayout({ rows }: Table, { header, text, label }: Layout): string {
  const column = (i: number) =>
    rows[header]?.cells[i] ? `“${shorten(rows[header].cells[i], 30)}”` : `column ${i + 1}`;
  const top = header < 0 ? "There is no header." : `The header is line ${rows[header].line}.`;
  return `The texts are from ${column(text)} and the labels from ${column(label)}. ${top}`;
}

/** Adds all of a table or, if that would pass a limit, none. */
async function addTable(name: string, table: Table, layout: Layout): Promise<void> {
  const { examples, problems } = examplesIn(table, layout);
  if (!examples.length) {
    const [first] = problems;
    throw new Error(
      first ? `no row can be used. Line ${first.line} ${first.reason}` : "it has no rows under its header",
    );
  }
  const addition = addTexts(examples);
  for (const { offer, owner } of addition.clashes) {
    problems.push({ line: offer.line, reason: `has the label “${offer.label}”, but ${clashOf(offer.text, owner)}` });
  }

  const takeBack = async () => {
    report.remove();
    await undo(addition);
  };
  const onUndo = async () => {
    await takeBack();
    store.addPlaceholders();
    showStatus(`Took back the texts from ${name}.`);
  };
  const onColumns = async () => {
    const chosen = await askForLayout(name, table, layout);
    if (!chosen) return;
    await takeBack();
    try {
      await addTable(name, table, chosen);
    } catch (error) {
      await addTable(name, table, layout);
      throw new Error(refusalOf(name, error), { cause: error });
    }
  };
  const report: HTMLElement = element(
    "section",
    { className: "card report" },
    element("p", {}, element("strong", {}, summaryOf(addition, name)), " ", describeLayout(table, layout)),
    problemList(`${count(problems.length, "row was", "rows were")} left out`, problems),
    problemList("Check these labels", loneLabels(examples, addition)),
    element(
      "div",
      { className: "row" },
      smallButton("Choose columns", () => job(onColumns)),
      smallButton("Undo", () => job(onUndo)),
      smallButton("Close", () => report.remove()),
    ),
  );
  byId("reports").append(report);
  await Promise.all([addition.saved, store.deletePlaceholders()]);
  showStatus(summaryOf(addition));
}

function refusalOf(name: string, error: unknown): string {
  const reason = error instanceof Refusal ? `. ${error.message}` : `: ${messageOf(error).replace(/\.$/, "")}.`;
  return `Nothing was added from ${name}${reason}`;
}

/** A column with too many values to be the labels is as doubtful as one that was hard to find. */
function doubtAbout(table: Table): string | undefined {
  if (table.doubt) return table.doubt;
  const labels = new Set(examplesIn(table, table.layout).examples.map(({ label }) => label)).size;
  if (labels <= MOST_CLASSES) return undefined;
  return `That column has ${count(labels, "label")}, and the page takes ${MOST_CLASSES} classes.`;
}

async function addFile(file: File): Promise<void> {
  if (/\.(xls[xmb]?|ods|numbers)$/i.test(file.name)) throw new Error("it is a workbook; save its sheet as CSV first");
  if (file.size > LARGEST_TABLE) throw new Error(`it is over ${megabytes(LARGEST_TABLE)}`);
  const table = await worker.readTable(file);
  const doubt = doubtAbout(table);
  const layout = doubt ? await askForLayout(file.name, table, table.layout, doubt) : table.layout;
  if (layout) await addTable(file.name, table, layout);
  else showStatus(`Nothing was added from ${file.name}.`);
}

export function addTables(picked: Picked[]): Promise<void> {
  return job(async () => {
    byId("reports").replaceChildren();
    const refusals = [];
    for (const [i, { file }] of picked.entries()) {
      showStatus(`Reading ${file.name}…`, i / picked.length);
      try {
        await addFile(file);
      } catch (error) {
        if (isAbort(error)) throw error;
        refusals.push(refusalOf(file.name, error));
        showStatus(`Nothing was added from ${file.name}.`);
      }
    }
    if (refusals.length) showError(refusals.join("\n"));
  });
}
