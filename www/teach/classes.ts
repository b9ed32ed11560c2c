// The class cards, which show whatever the store holds.
import { byId, element, smallButton } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { withdraw } from "../shared/notices.js";
import { count } from "../shared/numbers.js";
import { addFiles } from "./adding.js";
import { openCamera } from "./camera.js";
import { thumbnail } from "./pictures.js";
import {
  type FilledClass,
  type Picture,
  addClass,
  addPicture,
  allClasses,
  deleteClass,
  deletePicture,
  saveClass,
} from "./store.js";

class Card {
  readonly view: HTMLElement;
  readonly nameField = element("input", { type: "text", maxLength: 80, "aria-label": "Class name" });
  readonly #list = element("ul", { className: "plain pictures" });
  readonly #size = element("p", { className: "muted size" });
  /** By the picture's id. */
  readonly #entries = new Map<string, HTMLElement>();
  #item: FilledClass;

  constructor(item: FilledClass) {
    this.#item = item;
    this.nameField.oninput = () => saveClass({ id: item.id, name: this.nameField.value });
    const receive = (picked: Picked[]) => addFiles(picked, this.#item);
    const shoot = (blob: Blob) => addPicture(this.#item, "Camera picture", blob);
    this.view = element(
      "section",
      { className: "card class" },
      element(
        "div",
        { className: "row" },
        this.nameField,
        smallButton("Delete", () => this.#confirmDeletion()),
      ),
      this.#list,
      this.#size,
      element(
        "div",
        { className: "row" },
        smallButton("Pictures", () => pickFiles({ accept: "image/*" }, receive)),
        smallButton("Folder", () => pickFiles({ folder: true }, receive)),
        smallButton("Camera", () => openCamera(`Pictures of ${this.#item.name}`, shoot)),
      ),
    );
    acceptDrops(this.view, receive);
  }

  show(item: FilledClass): void {
    this.#item = item;
    const { name, pictures } = item;
    if (this.nameField.value !== name) this.nameField.value = name;
    const ids = new Set(pictures.map(({ id }) => id));
    for (const [id, entry] of this.#entries) {
      if (ids.has(id)) continue;
      entry.remove();
      this.#entries.delete(id);
    }
    for (const picture of pictures) if (!this.#entries.has(picture.id)) this.#addEntry(picture);
    this.#size.textContent = pictures.length ? count(pictures.length, "picture") : "Drop pictures or a folder here.";
  }

  #addEntry(picture: Picture): void {
    const onclick = () => {
      const next = (entry.nextElementSibling ?? entry.previousElementSibling)?.querySelector("button");
      (next ?? this.nameField).focus();
      return deletePicture(picture);
    };
    const remove = element("button", { onclick, "aria-label": `Remove ${picture.name}` }, "×");
    const entry = element("li", {}, thumbnail(picture.blob, picture.name), remove);
    this.#entries.set(picture.id, entry);
    this.#list.append(entry);
  }

  #confirmDeletion(): void {
    const { name, pictures } = this.#item;
    if (pictures.length && !confirm(`Delete “${name}” and its ${count(pictures.length, "picture")}?`)) return;
    void deleteClass(this.#item);
    byId("add-class").focus();
  }
}

/** By the class's id. */
const cards = new Map<string, Card>();
/** The classes on show, as JSON. */
let onShow = "";

export function showClasses(): void {
  const classes = allClasses();
  const json = JSON.stringify(classes);
  if (json === onShow) return;
  onShow = json;
  withdraw("refusal");
  for (const [id, card] of cards) {
    if (classes.some((item) => item.id === id)) continue;
    card.view.remove();
    cards.delete(id);
  }
  for (const item of classes) {
    if (!cards.has(item.id)) {
      cards.set(item.id, new Card(item));
      byId("classes").append(cards.get(item.id)!.view);
    }
    cards.get(item.id)!.show(item);
  }
}

export function addClassToName(): void {
  const { id } = addClass();
  cards.get(id)!.nameField.select();
}
