// The three backends as the pages show them.
import type { Backend } from "rlx";
import { byId, element } from "./dom.js";
import { Refusal } from "./remote.js";

export const BACKENDS: Backend[] = ["cpu", "webgpu", "webgl"];
export const NAMES: Record<Backend, string> = { cpu: "CPU", webgpu: "WebGPU", webgl: "WebGL2" };

export interface BackendStatus {
  backend: Backend;
  available: boolean;
  software: boolean;
  /** The adapter, or why there is none. */
  detail: string;
}

/** The name after a dot in the backend's colour, or after an empty ring if it is not available. */
export const seriesLabel = (backend: Backend, available = true) =>
  element("span", { className: available ? "series" : "series unavailable", "data-backend": backend }, NAMES[backend]);

/** Fills #backends with a checkbox for each. A software adapter starts unticked, since it can take minutes. */
export function showBackendChoices(statuses: BackendStatus[]): void {
  const cards = statuses.map(({ backend, available, software, detail }) =>
    element(
      "label",
      { className: "backend", "data-backend": backend },
      element("input", { type: "checkbox", value: backend, disabled: !available, checked: available && !software }),
      element("span", {}, element("strong", {}, NAMES[backend]), element("span", { className: "muted" }, detail)),
    ),
  );
  byId("backends").replaceChildren(...cards);
}

export function chosenBackends(): Backend[] {
  const ticked = [...byId("backends").querySelectorAll<HTMLInputElement>(":checked")];
  if (!ticked.length) throw new Refusal("Tick at least one backend.");
  return ticked.map(({ value }) => value as Backend);
}

/** Adds an option for each backend to the #backend menu. */
export function showBackendMenu(statuses: BackendStatus[]): void {
  const options = statuses.map(({ backend, available, software }) => {
    const note = !available ? " (not available)" : software ? " (software)" : "";
    return element("option", { value: backend, disabled: !available }, NAMES[backend] + note);
  });
  byId("backend").append(...options);
}
