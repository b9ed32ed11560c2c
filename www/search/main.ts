import { showBackendMenu } from "../shared/backends.js";
import { byId, element, smallButton, track, valueOf } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { count, duration, megabytes } from "../shared/numbers.js";
import {
  clearErrors,
  connect,
  isBusy,
  job,
  offerRecovery,
  onSubmit,
  placement,
  progress,
  showError,
  showStatus,
} from "../shared/page.js";
import { isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { SAMPLE, SAMPLE_QUERY } from "./sample.js";
import { decodeText, splitPassages } from "./text.js";
import type { Api } from "./worker.js";

const SHOWN_HITS = 10;
const LARGEST_FILE = 50e6;

const worker = connect<Api>("search");
const sources = new Map<string, string[]>();
const allPassages = () => [...sources].flatMap(([source, texts]) => texts.map((text) => ({ source, text })));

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

/** Changes the sources, then brings the index and the results up to date. */
function update(change?: () => unknown): Promise<void> {
  return job(async () => {
    await change?.();
    showSources();
    try {
      await worker.index(allPassages(), placement(), progress);
    } catch (error) {
      if (isDeviceLost(error)) throw error;
      const [text, label] = isAbort(error)
        ? ["Not every passage was read.", "Continue"]
        : [messageOf(error), "Try again"];
      showStatus(isAbort(error) ? "Stopped." : "That did not finish.");
      showError(text, { label, run: () => update() });
    }
    await search();
  }, recover);
}

/** Two files can share a name, so a second gets a number. The same text under the same name is not added twice. */
function addSource(name: string, text: string): void {
  const passages = splitPassages(text);
  if (!passages.length) throw new Error("there are no words in it");
  const taken = (key: string) => sources.has(key) && sources.get(key)!.join("\n") !== passages.join("\n");
  let key = name;
  for (let copy = 2; taken(key); copy++) key = `${name} (${copy})`;
  sources.set(key, passages);
}

function addFiles(picked: Picked[]): Promise<void> {
  return update(async () => {
    clearErrors();
    const skipped = [];
    for (const { file, folders } of picked) {
      const name = [...folders, file.name].join("/");
      try {
        if (file.size > LARGEST_FILE) throw new Error(`it is over ${megabytes(LARGEST_FILE)}`);
        addSource(name, decodeText(new Uint8Array(await file.arrayBuffer())));
      } catch (error) {
        skipped.push(`Skipped ${name}: ${messageOf(error)}.`);
      }
    }
    if (skipped.length) showError(skipped.join("\n"));
  });
}

async function showHits(query: string): Promise<void> {
  const start = performance.now();
  const total = allPassages().length;
  const { hits, searched } = query && total ? await worker.search(query, SHOWN_HITS) : { hits: [], searched: 0 };
  const items = hits.map(({ text, source, score }) => {
    const about = element("div", { className: "row muted" }, source, track(score), score.toFixed(2));
    return element("li", {}, element("p", {}, text), about);
  });
  byId("hits").replaceChildren(...items);
  const scope = `${searched < total ? `${searched} of ` : ""}${count(total, "passage")}`;
  const idle = total ? "Type to search." : "There is no text to search yet.";
  byId("found").textContent = query && total ? `Searched ${scope} in ${duration(performance.now() - start)}.` : idle;
}

let searching: Promise<void> | undefined;
let stale = false;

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
      searching = undefined;
    }
  })();
  return searching;
}

onSubmit("form", () =>
  update(() => {
    try {
      addSource("Pasted text", valueOf("text"));
      byId<HTMLTextAreaElement>("text").value = "";
    } catch (error) {
      showError(`Nothing was added: ${messageOf(error)}.`);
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
byId("stop").onclick = () => worker.stop();
byId("query").oninput = () =>
  search().catch((error: unknown) => {
    // A running job meets the same fault and reports it.
    if (isBusy()) return;
    if (isDeviceLost(error)) recover();
    else showError(messageOf(error));
  });

await job(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Add some text to begin.");
  await search();
});
