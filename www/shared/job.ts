// Runs one job at a time, with its status line, its Stop buttons and the report of its failure.
import { endWorker } from "./connection.js";
import { byId } from "./dom.js";
import { keepHubInLinks } from "./hub.js";
import { showError, showNotice, withdraw } from "./notices.js";
import { Refusal, isAbort, isDeviceLost, messageOf } from "./remote.js";
import { stop, stoppable } from "./stop.js";

type Work = () => Promise<unknown>;

/** A long page repeats its status line and its bar, in elements of class "status" and "progress". */
export function showStatus(text: string, share = 0): void {
  for (const line of document.querySelectorAll("#status, .status")) line.textContent = text;
  for (const bar of document.querySelectorAll<HTMLProgressElement>("#progress, .progress")) bar.value = share;
}

let busy = false;
export const isBusy = () => busy;

function setBusy(value: boolean): void {
  busy = value;
  document.body.dataset.state = busy ? "busy" : "idle";
  for (const control of document.querySelectorAll<HTMLButtonElement>("[data-when]")) {
    control.disabled = control.dataset.when !== document.body.dataset.state;
  }
}

/** What the page needs before any job, until it has succeeded. */
let preparation: Work | undefined;

async function prepareAndRun(work: Work): Promise<void> {
  await preparation?.();
  preparation = undefined;
  await work();
}

function reportFailedStart(error: unknown): void {
  // A worker remembers a script that it could not import.
  endWorker();
  showStatus(isAbort(error) ? "Stopped." : "Not started.");
  const text = `The page did not start: ${isAbort(error) ? "it was stopped." : messageOf(error)}`;
  showError(text, { label: "Try again", run: () => job(async () => {}) });
}

async function report(error: unknown, onLost?: () => unknown): Promise<void> {
  if (preparation) return reportFailedStart(error);
  if (error instanceof Refusal) return showNotice("refusal", error.message);
  if (isAbort(error)) return showStatus("Stopped.");
  showStatus("That did not finish.");
  if (onLost && isDeviceLost(error)) await stoppable(async () => onLost()).catch(report);
  else showError(messageOf(error));
}

/**
 * Runs `work` and reports its failure. Meanwhile controls marked data-when="idle" are off, and those marked "busy" on.
 * Without `onLost`, a lost device is reported as any other error.
 */
export async function job(work: Work, onLost?: () => unknown): Promise<void> {
  if (busy) return showNotice("wait", "Wait for the running work to finish, or stop it, then try again.");
  withdraw("error", "refusal");
  // A disabled control drops the keyboard's focus, so it goes to the nearest Stop and comes back.
  const focused = document.activeElement as HTMLElement | null;
  const stopButton = focused?.closest(".card")?.querySelector<HTMLElement>(".stop") ?? byId("stop");
  setBusy(true);
  const displaced = focused?.matches(":disabled");
  if (displaced) stopButton.focus({ preventScroll: true });
  try {
    await stoppable(() => prepareAndRun(work));
  } catch (error) {
    await report(error, onLost);
  } finally {
    const away = [stopButton, document.body].includes(document.activeElement as HTMLElement);
    withdraw("wait");
    setBusy(false);
    if (displaced && away) focused?.focus({ preventScroll: true });
  }
}

/** A page's first job. If it fails it is offered again, and any other job begins with it, so it must bear repeating. */
export function start(prepare: Work): Promise<void> {
  keepHubInLinks();
  for (const button of document.querySelectorAll<HTMLElement>(".stop")) button.onclick = stop;
  addEventListener("input", () => withdraw("refusal"));
  preparation = () => {
    showStatus("Starting…");
    return prepare();
  };
  return job(async () => {});
}
