// The chosen model's adapter: what it has learnt, its switch and its chart, and opening, downloading and forgetting it.
import { Chart } from "../../shared/chart.js";
import { byId, element, smallButton } from "../../shared/dom.js";
import { type Picked, download, pickFiles } from "../../shared/files.js";
import { newId } from "../../shared/ids.js";
import { job, showStatus } from "../../shared/job.js";
import { withdraw } from "../../shared/notices.js";
import { count, megabytes, shorten } from "../../shared/numbers.js";
import { chosenId, onChoice, shortName } from "../choice.js";
import { worker } from "../connection.js";
import { digestOf } from "../examples/example.js";
import { load, onLost } from "../loading.js";
import * as store from "./store.js";
import type { Curve, Taught } from "./store.js";

const chart = new Chart(byId("loss"), [{ label: "Loss", colour: "accent" }]);
/** A teaching has the chart until it ends. */
let isLive = false;
let charted: string | undefined;
/** What the last teaching or opening replaced. A reload loses it. */
let replaced: { by: string; earlier: Taught } | undefined;

export const chosenAdapter = () => store.adapterOf(chosenId());

function draw(losses: Curve, lastStep: number | undefined): void {
  byId("loss").hidden = !lastStep;
  chart.reset(lastStep);
  for (const [step, loss] of losses) chart.add(0, step, loss);
}

export function beginLiveChart(losses: Curve, lastStep: number): void {
  isLive = true;
  draw(losses, lastStep);
}

export const addLiveLoss = (step: number, loss: number) => chart.add(0, step, loss);

export function endLiveChart(): void {
  isLive = false;
  charted = undefined;
  show();
}

function describe({ model, file, steps, learnt, openedFrom }: Taught): string {
  const history = [
    openedFrom && `came from ${openedFrom}`,
    steps > 0 && `has had ${count(steps, "step")} on ${count(learnt.length, "example")}`,
  ];
  return `The adapter for ${shortName(model.name)} (${megabytes(file.size)}) ${history.filter(Boolean).join(" and ")}.`;
}

function describeChanges({ learnt }: Taught): string {
  const examples = store.allExamples().map(digestOf);
  const known = new Set(learnt);
  const added = examples.filter((digest) => !known.has(digest)).length;
  const removed = known.size - (examples.length - added);
  const notes = [
    added > 0 &&
      `It has not been taught ${added === examples.length ? "these examples" : `${added} of these examples`}.`,
    removed > 0 && `It was taught ${count(removed, "example")} that you have since removed: start afresh to undo that.`,
  ];
  return notes.filter(Boolean).join(" ");
}

function downloadAdapter({ file, model }: Taught): void {
  download(file, `${shortName(model.name).replace(/\.gguf$/i, "")}-adapter.zip`);
}

const mayLose = (verb: string, { model }: Taught) =>
  confirm(`${verb} the adapter for ${shortName(model.name)}? Unless you have downloaded it, it will be lost.`);

function forget(taught: Taught): void {
  if (!mayLose("Forget", taught)) return;
  withdraw("offer");
  void store.saveAdapter(taught.model.id, undefined);
  showStatus("The adapter is forgotten. Your examples are kept.");
  byId("open-adapter").focus();
}

function otherItem(taught: Taught): HTMLElement {
  const { name } = taught.model;
  const buttons = [
    smallButton("Download", () => downloadAdapter(taught), `Download the adapter for ${name}`),
    smallButton("Forget", () => forget(taught), `Forget the adapter for ${name}`),
  ];
  const actions = element("span", { className: "row" }, ...buttons);
  return element("li", { className: "row apart" }, element("span", {}, name), actions);
}

function show(): void {
  const taught = chosenAdapter();
  for (const part of document.querySelectorAll<HTMLElement>("[data-needs=adapter]")) part.hidden = !taught;
  byId<HTMLInputElement>("use-adapter").checked = store.isAdapterOn();
  byId("adapter").textContent = taught ? describe(taught) : "This model has no adapter yet.";
  byId("outdated").textContent = taught ? describeChanges(taught) : "";
  byId("unsaved").hidden = !taught || !store.isUnsaved(taught);
  byId("revert").hidden = !taught || replaced?.by !== taught.id;
  const others = store.allAdapters().filter((other) => other !== taught);
  byId("other-adapters").hidden = others.length === 0;
  byId("others").replaceChildren(...others.map(otherItem));
  if (isLive || (taught && charted === taught.id)) return;
  charted = taught?.id;
  draw(taught?.losses ?? [], taught?.steps);
}

/** Makes it its model's adapter, and switches it on. Gives whether the browser has stored it. */
export async function keep(fields: Omit<Taught, "id">): Promise<boolean> {
  const taught = { ...fields, id: newId() };
  const earlier = store.adapterOf(taught.model.id);
  replaced = earlier && { by: taught.id, earlier };
  await store.saveAdapter(taught.model.id, taught);
  await store.switchAdapter(true);
  return !store.isUnsaved(taught);
}

async function open(files: File[]): Promise<void> {
  const model = await load();
  const name = files.length === 1 ? files[0].name : "adapter_model.safetensors";
  showStatus(`Opening ${name}…`);
  const { file, base } = await worker.openAdapter(files, model.name);
  const isForAnother = base !== undefined && base.toLowerCase() !== model.name.toLowerCase();
  const doubt = `This adapter was made for ${shorten(base ?? "", 100)}. Use it with ${model.name} all the same?`;
  const earlier = store.adapterOf(model.id);
  if ((isForAnother && !confirm(doubt)) || (earlier && !mayLose("Replace", earlier))) {
    return showStatus(`${name} was not opened.`);
  }
  const isSaved = await keep({ model, file, steps: 0, losses: [], learnt: [], openedFrom: name });
  showStatus(`Opened ${name}${isSaved ? "" : ", but not saved"}.`);
}

export function openAdapter(picked: Picked[]): Promise<void> {
  return job(() => open(picked.map(({ file }) => file)), onLost);
}

export function watchAdapter(): void {
  const useAdapter = byId<HTMLInputElement>("use-adapter");
  useAdapter.onchange = () => store.switchAdapter(useAdapter.checked);
  byId("open-adapter").onclick = () => pickFiles({ accept: ".zip,.json,.safetensors" }, openAdapter);
  byId("download-adapter").onclick = () => downloadAdapter(chosenAdapter()!);
  byId("forget").onclick = () => forget(chosenAdapter()!);
  byId("revert").onclick = () => {
    void store.saveAdapter(replaced!.earlier.model.id, replaced!.earlier);
    showStatus("The earlier adapter is back.");
    byId("download-adapter").focus();
  };
  store.database.onChange(show);
  onChoice(show);
}
