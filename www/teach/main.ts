import { showBackendMenu } from "../shared/backends.js";
import { byId, onSubmit } from "../shared/dom.js";
import { showStatus, start } from "../shared/job.js";
import { withdraw } from "../shared/notices.js";
import { worker } from "./connection.js";
import { pictures } from "./pictures/side.js";
import { type Side, sideOnShow, startSwitch } from "./sides.js";
import { texts } from "./texts/side.js";

const SIDES = { pictures, texts };

async function openSide({ store, prefix }: Side): Promise<void> {
  await store.database.open();
  store.addPlaceholders();
  for (const [name, value] of Object.entries(store.settings ?? {})) {
    byId<HTMLInputElement>(prefix + name).value = String(value);
  }
}

startSwitch(() => {
  withdraw("refusal");
  showStatus("Ready.");
});
onSubmit("form", () => SIDES[sideOnShow()].train());
byId("form").onchange = () => {
  const { store, readSettings } = SIDES[sideOnShow()];
  if (byId<HTMLFormElement>("form").checkValidity()) void store.saveSettings(readSettings());
};

await Promise.all(Object.values(SIDES).map(openSide));
await start(async () => {
  showBackendMenu(await worker.listBackends());
  showStatus("Ready.");
});
