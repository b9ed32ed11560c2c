import { seriesLabel } from "../shared/backends.js";
import { connect, endWorker } from "../shared/connection.js";
import { byId, element } from "../shared/dom.js";
import { keepHubInLinks } from "../shared/hub.js";
import { showError } from "../shared/notices.js";
import { messageOf } from "../shared/remote.js";
import type { Api } from "./worker.js";

const worker = connect<Api>("home");
const muted = (text: string) => element("span", { className: "muted" }, text);

async function showBackends(): Promise<void> {
  byId("backends").replaceChildren(muted("Looking for backends…"));
  try {
    const cards = (await worker.listBackends()).map(({ backend, available, detail }) =>
      element("div", { className: "backend" }, element("span", {}, seriesLabel(backend, available), muted(detail))),
    );
    byId("backends").replaceChildren(...cards);
  } catch (error) {
    byId("backends").replaceChildren(muted("The backends could not be listed."));
    showError(`The page did not start: ${messageOf(error)}`, { label: "Try again", run: showBackends });
  } finally {
    endWorker();
  }
}

keepHubInLinks();
await showBackends();
