// The form that says which model to use.
import { byId, valueOf } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { placement } from "../shared/hub.js";
import { job } from "../shared/job.js";
import { Refusal } from "../shared/remote.js";
import { idOfFiles, idOnHub } from "./identity.js";
import { database } from "./store.js";
import type { Choice } from "./worker.js";

const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
/** They survive a reload. A local file does not: keeping it would copy the whole model. */
const FIELDS = ["source", "hub-id", "hub-file", "temperature"];
/** The address of a model's page on the hub, or of a file there. */
const HUB_PAGE =
  /^(?:https:\/\/)?(?:huggingface|hf)\.co\/([^/?#]+\/[^/?#]+)(?:(?:\/(?:blob|resolve)\/main\/|\?show_file_info=)([^?#]+\.gguf))?/;

let local: { id: string; files: File[] } | undefined;
const listeners: (() => void)[] = [];

export const shortName = (name: string) => name.split("/").at(-1)!;

function fromHub(): Pick<Choice, "id" | "name" | "source" | "file"> {
  const typed = valueOf("hub-id").trim();
  if (!typed) throw new Refusal("Type the model's hub id, such as Qwen/Qwen2.5-0.5B-Instruct.");
  const [, id = typed, linked] = HUB_PAGE.exec(typed) ?? [];
  const file = valueOf("hub-file").trim() || linked;
  return { id: idOnHub(id, file), name: file ?? id, source: id, file };
}

function chosenSource(): Pick<Choice, "id" | "name" | "source" | "file"> {
  const source = valueOf("source");
  if (source === "hub") return fromHub();
  if (source === "default") return { id: idOnHub(DEFAULT_MODEL), name: DEFAULT_MODEL, source: DEFAULT_MODEL };
  if (!local) throw new Refusal("Choose a GGUF file first. After a reload, it must be chosen again.");
  return { id: local.id, name: local.files[0].name, source: local.files };
}

export const chosenModel = (): Choice => ({ ...chosenSource(), ...placement() });

/** None while the form does not name a model. */
export function chosenId(): string | undefined {
  try {
    return chosenSource().id;
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

export function onChoice(listener: () => void): void {
  listeners.push(listener);
}

/** An empty field leaves it to the model. */
export function chosenTemperature(): number | undefined {
  const field = byId<HTMLInputElement>("temperature");
  if (!field.validity.valid) throw new Refusal("The temperature must be a number from 0 to 2.");
  return field.value === "" ? undefined : field.valueAsNumber;
}

function showChoice(): void {
  for (const part of document.querySelectorAll<HTMLElement>("[data-source]")) {
    part.hidden = part.dataset.source !== valueOf("source");
  }
  for (const listener of listeners) listener();
}

function changed(): void {
  showChoice();
  void database.write([["choice", Object.fromEntries(FIELDS.map((id) => [id, valueOf(id)]))]]);
}

export function restoreChoice(): void {
  const kept: Record<string, unknown> = Object(database.read("choice")[0]);
  for (const id of FIELDS) if (typeof kept[id] === "string") byId<HTMLInputElement>(id).value = kept[id];
  if (!valueOf("source")) byId<HTMLSelectElement>("source").value = "default";
  showChoice();
}

/** `load` runs as soon as files are picked. */
export function watchChoice(load: () => Promise<unknown>): void {
  const pick = (picked: Picked[]) =>
    job(async () => {
      const files = picked.map(({ file }) => file).filter(({ name }) => /\.gguf$/i.test(name));
      if (files.length === 0) throw new Refusal("That is not a .gguf file.");
      local = { id: await idOfFiles(files), files };
      byId("picked").textContent = files.map(({ name }) => name).join(", ");
      byId<HTMLSelectElement>("source").value = "local";
      changed();
      return load();
    });
  for (const id of FIELDS) byId(id).onchange = changed;
  for (const id of ["hub-id", "hub-file"]) byId(id).oninput = showChoice;
  byId("choose").onclick = () => pickFiles({}, pick);
  acceptDrops(byId("model-form"), pick);
}
