// The class cards: their names and pictures, kept in step with the store.
import { byId, element, smallButton } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { job, showStatus } from "../shared/job.js";
import { showError } from "../shared/notices.js";
import { count } from "../shared/numbers.js";
import { Refusal } from "../shared/remote.js";
import { openCamera, readPictures, thumbnail } from "./pictures.js";
import { type Class, type Picture, forget, newId, saveClass, savePicture } from "./store.js";
import type { Example } from "./worker.js";

const cards = new Set<Card>();

class Card {
  readonly pictures = new Set<Picture>();
  readonly #list = element("ul", { className: "plain pictures" });
  readonly #size = element("p", { className: "muted size" });
  readonly #name: HTMLInputElement;
  readonly #view: HTMLElement;

  constructor(readonly item: Class) {
    this.#name = element("input", { type: "text", value: item.name, maxLength: 80, "aria-label": "Class name" });
    this.#name.oninput = () => saveClass(Object.assign(item, { name: this.#name.value }));
    const addFiles = (picked: Picked[]) => addPictures(picked, () => this);
    this.#view = element(
      "section",
      { className: "card class" },
      element(
        "div",
        { className: "row" },
        this.#name,
        smallButton("Delete", () => this.#confirmRemoval()),
      ),
      this.#list,
      this.#size,
      element(
        "div",
        { className: "row" },
        smallButton("Pictures", () => pickFiles({ accept: "image/*" }, addFiles)),
        smallButton("Folder", () => pickFiles({ folder: true }, addFiles)),
        smallButton("Camera", () => openCamera(`Pictures of ${item.name}`, (blob) => this.add("Camera picture", blob))),
      ),
    );
    acceptDrops(this.#view, addFiles);
    this.#showSize();
    byId("classes").append(this.#view);
    cards.add(this);
  }

  async add(name: string, blob: Blob): Promise<void> {
    const picture = { id: newId(), classId: this.item.id, name, blob };
    // The class too, in case another tab has deleted it.
    await Promise.all([saveClass(this.item), savePicture(picture)]);
    this.show(picture);
  }

  show(picture: Picture): void {
    const onclick = () => {
      this.pictures.delete(picture);
      const next = (entry.nextElementSibling ?? entry.previousElementSibling)?.querySelector("button");
      (next ?? this.#name).focus();
      entry.remove();
      this.#showSize();
      return forget([], [picture]);
    };
    const remove = element("button", { onclick, "aria-label": `Remove ${picture.name}` }, "×");
    const entry = element("li", {}, thumbnail(picture.blob, picture.name), remove);
    this.pictures.add(picture);
    this.#list.append(entry);
    this.#showSize();
  }

  rename(): void {
    this.#name.select();
  }

  remove(): Promise<void> {
    cards.delete(this);
    this.#view.remove();
    return forget([this.item], [...this.pictures]);
  }

  #confirmRemoval(): void {
    const { size } = this.pictures;
    if (size && !confirm(`Delete “${this.item.name}” and its ${count(size, "picture")}?`)) return;
    void this.remove();
    byId("add-class").focus();
  }

  #showSize(): void {
    this.#size.textContent = this.pictures.size
      ? count(this.pictures.size, "picture")
      : "Drop pictures or a folder here.";
  }
}

const named = (name: string) => [...cards].find(({ item }) => item.name.trim() === name);

export function addClass(name?: string): Card {
  let number = cards.size + 1;
  while (named(`Class ${number}`)) number++;
  const item = { id: newId(), name: name ?? `Class ${number}` };
  void saveClass(item);
  return new Card(item);
}

function addPictures(picked: Picked[], cardFor: (item: Picked) => Card): Promise<void> {
  return job(async () => {
    let added = 0;
    for await (const item of readPictures(picked)) {
      await cardFor(item).add(item.file.name, item.blob);
      showStatus(`Adding pictures: ${++added} of ${picked.length}`, added / picked.length);
    }
    showStatus(`Added ${count(added, "picture")}.`);
  });
}

/** Each picture joins the class named after the folder that holds it. */
export async function addFolders(picked: Picked[]): Promise<void> {
  if (picked.some(({ folders }) => !folders.length))
    return showError("Choose a folder with one folder for each class.");
  const placeholders = [...cards].filter(({ item }) => /^Class \d+$/.test(item.name));
  await addPictures(picked, ({ folders }) => named(folders.at(-1)!) ?? addClass(folders.at(-1)));
  if (cards.size === placeholders.length) return;
  await Promise.all(placeholders.filter(({ pictures }) => !pictures.size).map((card) => card.remove()));
}

export function showClasses(classes: Class[], pictures: Picture[]): void {
  const restored = new Map(classes.map((item) => [item.id, new Card(item)]));
  for (const picture of pictures) restored.get(picture.classId)?.show(picture);
  while (cards.size < 2) addClass();
}

/** Throws, saying what to change, when there is nothing to learn from. */
export function trainingSet(): { classes: string[]; examples: Example[] } {
  const all = [...cards];
  const classes = all.map(({ item }) => item.name.trim());
  if (all.length < 2) throw new Refusal("A classifier needs at least two classes.");
  all.forEach(({ pictures }, i) => {
    if (!classes[i]) throw new Refusal("Give every class a name.");
    if (classes.indexOf(classes[i]) < i) throw new Refusal(`Two classes are named “${classes[i]}”. Rename one.`);
    if (!pictures.size) throw new Refusal(`“${classes[i]}” has no pictures. Add some, or delete the class.`);
  });
  return {
    classes,
    examples: all.flatMap(({ pictures }, label) => [...pictures].map(({ blob }) => ({ blob, label }))),
  };
}
