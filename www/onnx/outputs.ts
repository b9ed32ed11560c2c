// The card that shows a run's outputs.
import type { Tensor } from "rlx";
import { byId, element } from "../shared/dom.js";
import { download } from "../shared/files.js";
import { count, figure } from "../shared/numbers.js";
import { asJson } from "./json.js";
import { type Output, VIEWS, stopSound } from "./views.js";

/** The view that the user chose for each output, by its name, which a later run keeps. */
const chosen = new Map<string, string>();

function summarised(name: string, tensor: Tensor): { output: Output; summary: string } {
  let least = Infinity;
  let most = -Infinity;
  let sum = 0;
  let finite = 0;
  for (const value of tensor.data) {
    if (!Number.isFinite(value)) continue;
    least = Math.min(least, value);
    most = Math.max(most, value);
    sum += value;
    finite += 1;
  }
  const others = tensor.data.length - finite;
  const range = finite > 1 ? `From ${figure(least)} to ${figure(most)}, with a mean of ${figure(sum / finite)}. ` : "";
  const summary = range + (others > 0 ? `${count(others, "value is", "values are")} NaN or infinite.` : "");
  return { output: { ...tensor, name, least, most }, summary };
}

function itemOf([name, tensor]: [string, Tensor]): HTMLElement {
  const { output, summary } = summarised(name, tensor);
  const views = VIEWS.filter((view) => view.fits(output));
  const first = views.find(({ title }) => title === chosen.get(name)) ?? views.find((view) => view.suits(output))!;
  const body = element("div", { className: "stack" }, ...first.show(output));
  const options = views.map((view) => element("option", { selected: view === first }, view.title));
  const menu = element("select", { "aria-label": `Show ${name} as` }, ...options);
  menu.onchange = () => {
    stopSound();
    chosen.set(name, menu.value);
    body.replaceChildren(...views[menu.selectedIndex].show(output));
  };
  const heading = element("h3", {}, `${name} `, element("code", {}, `[${tensor.shape.join(", ")}]`));
  const head = element("div", { className: "row apart" }, heading, views.length > 1 && menu);
  return element(
    "li",
    { className: "stack" },
    head,
    summary !== "" && element("p", { className: "muted" }, summary),
    body,
  );
}

/** `about` says which run they are from. */
export function showOutputs(outputs: Record<string, Tensor>, about: string): void {
  stopSound();
  byId("answers-about").textContent = about;
  byId("answers").replaceChildren(...Object.entries(outputs).map(itemOf));
  byId("download").onclick = () => download(asJson(outputs), "outputs.json");
}
