import { seriesLabel } from "../shared/backends.js";
import { byId, element } from "../shared/dom.js";
import { connect, showError } from "../shared/page.js";
import { messageOf } from "../shared/remote.js";
import type { Api } from "./worker.js";

try {
  const cards = (await connect<Api>("home").listBackends()).map(({ backend, detail }) => {
    const text = element("span", {}, seriesLabel(backend), element("span", { className: "muted" }, detail));
    return element("div", { className: "backend" }, text);
  });
  byId("backends").replaceChildren(...cards);
} catch (error) {
  showError(messageOf(error));
}
