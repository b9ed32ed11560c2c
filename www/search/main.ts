import { NAMES, showBackendMenu } from "../shared/backends.js";
import { byId, element, onSubmit, smallButton, valueOf } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { placement } from "../shared/hub.js";
import { isBusy, job, showStatus, start } from "../shared/job.js";
import { offerRecovery, showError, showNotice, withdraw } from "../shared/notices.js";
import { count, duration, megabytes } from "../shared/numbers.js";
import { Refusal, isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { worker } from "./connection.js";
import { hitItem } from "./hits.js";
import { type Passage, splitPassages, withHeading } from "./passages.js";
import { isRerankingOn, prepareReranker, rerank } from "./reranking.js";
import { SAMPLE, SAMPLE_QUERY } from "./sample.js";
import { type Hit, type Sources, keepOnly, rank, vectors } from "./vectors.js";

/** Passages to a call. Between calls a query can be answered, and a stop or a lost device loses no more than this. */
const PIECE = 16;
const SHOWN_HITS = 10;
const LARGEST_FILE = 50e6;

const sources: Sources = new Map();
const allPassages = (): Passage[] => [...sources.values()].flat();

function showSources(): void {
  const items = [...sources].map(([name, passages]) => {
    const remove = () => update(() => sources.delete(name));
    const size = element("span", { className: "muted" }, ` · ${count(passages.length, "passage")}`);
    const label = element("span", {}, name, size);
    return element("li", { className: "row apart" }, label, smallButton("Remove", remove, `Remove ${name}`));
  });
  byId("sources").replaceChildren(...items);
}

const recover = () => offerRecovery("The passages read so far are kept.", "Continue", () => update());

/** Loads the models, embeds `texts`, and says how many passages can then be searched. */
async function read(texts: string[]): Promise<void> {
  const passages = allPassages();
  if (!passages.length) return showStatus("Add some text to begin.");
  const backend = await worker.load(placement(), showStatus);
  for (let done = 0; done < texts.length; done += PIECE) {
    showStatus(`Reading passage ${done + 1} of ${texts.length}…`, done / texts.length);
    const piece = texts.slice(done, done + PIECE);
    (await worker.embed(piece)).forEach((vector, i) => vectors.set(piece[i], vector));
  }
  await prepareReranker(() => update());
  const ready = passages.filter((passage) => vectors.has(withHeading(passage))).length;
  const part = ready < passages.length ? `${ready} of ` : "";
  showStatus(`${part}${count(passages.length, "passage")} ready, on ${NAMES[backend]}.`, ready / passages.length);
}

/** Changes the sources, then brings the vectors and the results up to date. */
function update(change?: () => unknown): Promise<void> {
  return job(async () => {
    try {
      await change?.();
      showSources();
      withdraw("offer");
      await read(keepOnly(allPassages()));
    } catch (error) {
      if (error instanceof Refusal || isDeviceLost(error)) throw error;
      showSources();
      if (isAbort(error)) {
        const unread = keepOnly(allPassages()).length;
        if (unread) showNotice("offer", "Not every passage was read.", { label: "Continue", run: () => update() });
        throw error;
      }
      showStatus("That did not finish.");
      showNotice("offer", messageOf(error), { label: "Try again", run: () => update() });
    }
    await search();
  }, recover);
}

/** Two files can share a name, so a second gets a number. The same text under the same name is not added twice. */
function addSource(name: string, text: string): void {
  const passages = splitPassages(text);
  if (!passages.length) throw new Error("there are no words in it");
  const taken = (key: string) => sources.has(key) && JSON.stringify(sources.get(key)) !== JSON.stringify(passages);
  let key = name;
  for (let copy = 2; taken(key); copy++) key = `${name} (${copy})`;
  sources.set(key, passages);
}

function addFiles(picked: Picked[]): Promise<void> {
  return update(async () => {
    const skipped = [];
    for (const { file, folders } of picked) {
      const name = [...folders, file.name].join("/");
      try {
        if (file.size > LARGEST_FILE) throw new Error(`it is over ${megabytes(LARGEST_FILE)}`);
        addSource(name, await worker.readText(file));
      } catch (error) {
        if (isAbort(error)) throw error;
        skipped.push(`Skipped ${name}: ${messageOf(error)}.`);
      }
    }
    if (skipped.length) showError(skipped.join("\n"));
  });
}

/** Whether the query or the passages have changed since the running search began. */
let stale = false;

function listHits(hits: Hit[]): void {
  byId("hits").replaceChildren(...hits.slice(0, SHOWN_HITS).map((hit) => hitItem(hit, sources.get(hit.source)!)));
  byId("hits").ariaBusy = "false";
}

/** Shows the hits by their vectors at once, and then in the reranker's order. */
async function showHits(query: string): Promise<void> {
  const began = performance.now();
  const canSearch = query && vectors.size > 0 && (await worker.isLoaded());
  const wanted = canSearch && (await worker.embed([query]))[0];
  if (stale) return;
  const hits = wanted ? rank(sources, wanted) : [];
  listHits(hits);
  const total = allPassages().length;
  const scope = `${hits.length < total ? `${hits.length} of ` : ""}${count(total, "passage")}`;
  const idle = total ? "Type to search." : "There is no text to search yet.";
  const searched = query && total ? `Searched ${scope} in ${duration(performance.now() - began)}.` : idle;
  byId("found").textContent = searched;
  if (!isRerankingOn() || !hits.length) return;

  byId("found").textContent = `${searched} Reranking…`;
  const isWanted = () => !stale && isRerankingOn() && hits.every(({ source }) => sources.has(source));
  const reranked = await rerank(query, hits, isWanted).finally(() => (byId("found").textContent = searched));
  if (!reranked) return;
  listHits(reranked.hits);
  byId("found").textContent = `${searched} ${reranked.report}`;
}

let searching: Promise<void> | undefined;

/** One search at a time: keys typed meanwhile are answered together by the next. */
function search(): Promise<void> {
  stale = true;
  searching ??= (async () => {
    try {
      while (stale) {
        stale = false;
        await showHits(valueOf("query").trim());
      }
    } finally {
      // After a failure, what is listed may answer an earlier query.
      if (byId("hits").ariaBusy === "true") listHits([]);
      searching = undefined;
    }
  })();
  return searching;
}

/** The model goes with a stopped worker, so the first query after Stop loads it again, as a job. */
async function answerQuery(): Promise<void> {
  stale = true;
  byId("hits").ariaBusy = "true";
  const needsModel = vectors.size > 0 && !(await worker.isLoaded());
  if (!needsModel || isBusy()) return search();
  listHits([]);
  await job(() => read([]).then(search), recover);
}

onSubmit("form", () =>
  update(() => {
    try {
      addSource("Pasted text", valueOf("text"));
      byId<HTMLTextAreaElement>("text").value = "";
    } catch (error) {
      throw new Refusal(`Nothing was added: ${messageOf(error)}.`);
    }
  }),
);
byId("sample").onclick = () =>
  update(() => {
    addSource("Sample", SAMPLE);
    byId<HTMLInputElement>("query").value ||= SAMPLE_QUERY;
  });
byId("choose").onclick = () => pickFiles({}, addFiles);
acceptDrops(byId("form"), addFiles);
byId("backend").onchange = () => update();
byId("rerank").onchange = () => update();
byId("query").oninput = () =>
  answerQuery().catch((error: unknown) => {
    // A running job meets the same fault and reports it.
    if (isBusy() || isAbort(error)) return;
    if (isDeviceLost(error)) recover();
    else showError(messageOf(error));
  });

await start(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Add some text to begin.");
  await search();
});
