// The switch between the page's two sides. An element marked data-side belongs to that side alone.
import { byId } from "../shared/dom.js";
import type { Store } from "./store.js";

export interface Side {
  store: Store;
  /** Before a setting's name in the id of its field. */
  prefix: string;
  readSettings(): object;
  train(): Promise<void>;
}
export type SideName = "pictures" | "texts";

const KEY = "rlx-teach-side";

export const sideOnShow = (): SideName => (byId<HTMLInputElement>("side-texts").checked ? "texts" : "pictures");

function showSide(): void {
  for (const part of document.querySelectorAll<HTMLElement>("[data-side]")) {
    part.hidden = part.dataset.side !== sideOnShow();
    // A hidden field with a bad value would keep the form from being submitted.
    if (part.matches("label")) part.querySelector<HTMLInputElement>("input, select")!.disabled = part.hidden;
  }
}

/** Shows the side that was last chosen. A browser that forbids storage throws, and the choice then lasts one visit. */
export function startSwitch(onSwitch: () => void): void {
  try {
    byId<HTMLInputElement>(localStorage.getItem(KEY) === "texts" ? "side-texts" : "side-pictures").checked = true;
  } catch {
    // Pictures are the default.
  }
  showSide();
  byId("sides").onchange = () => {
    showSide();
    onSwitch();
    try {
      localStorage.setItem(KEY, sideOnShow());
    } catch {
      // The databases give the warning.
    }
  };
}
