// The card of a class of pictures.
import { element, smallButton } from "../../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../../shared/files.js";
import { count } from "../../shared/numbers.js";
import { Card } from "../cards.js";
import type { FilledClass } from "../store.js";
import { addFiles } from "./adding.js";
import { openCamera } from "./camera.js";
import { thumbnail } from "./reading.js";
import { type Picture, addPicture, store } from "./store.js";

export class PictureCard extends Card<Picture> {
  readonly view: HTMLElement;
  readonly #size = element("p", { className: "muted size" });

  constructor(item: FilledClass<Picture>) {
    super(store, item);
    const receive = (picked: Picked[]) => addFiles(picked, this.item);
    const shoot = (blob: Blob) => addPicture(this.item, "Camera picture", blob);
    const buttons = element(
      "div",
      { className: "row" },
      smallButton("Pictures", () => pickFiles({ accept: "image/*" }, receive)),
      smallButton("Folder", () => pickFiles({ folder: true }, receive)),
      smallButton("Camera", () => openCamera(`Pictures of ${this.item.name}`, shoot)),
    );
    this.list.classList.add("pictures");
    this.view = element("section", { className: "card class" }, this.heading, this.list, this.#size, buttons);
    acceptDrops(this.view, receive);
  }

  protected describe({ blob, name }: Picture) {
    return { content: thumbnail(blob, name), name };
  }

  override show(item: FilledClass<Picture>): void {
    super.show(item);
    const { length } = item.examples;
    this.#size.textContent = length ? count(length, "picture") : "Drop pictures or a folder here.";
  }
}
