// What every page has in common: its worker, its status line, its messages, and running one job at a time.
import type { Backend } from "rlx";
import { byId, element, smallButton, valueOf } from "./dom.js";
import type { Placement } from "./engine.js";
import { type Progress, isAbort, isDeviceLost, messageOf, proxy, wrap } from "./remote.js";

export function connect<Api>(page: string) {
  const worker = new Worker(new URL(`${page}-worker.js`, import.meta.url), { type: "module" });
  worker.onerror = (event) => showError(`The page's worker failed: ${event.message ?? "its script did not load"}.`);
  return wrap<Api>(worker);
}

/** `?hub=URL` names a mirror of the model hub. A link from elsewhere must not be able to swap the model. */
function hubUrl(): string | undefined {
  const text = new URLSearchParams(location.search).get("hub");
  if (!text) return undefined;
  const url = URL.canParse(text, location.href) ? new URL(text, location.href) : undefined;
  const loopback = url && /^https?:$/.test(url.protocol) && ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (url && (loopback || url.origin === location.origin)) return url.href.replace(/\/$/, "");
  throw new Error("The address names a model hub (?hub=) that is neither on this site nor on this device.");
}

export const placement = (): Placement => ({ backend: valueOf("backend") as Backend | "auto", hubUrl: hubUrl() });

export function showStatus(text: string, share = 0): void {
  byId("status").textContent = text;
  byId<HTMLProgressElement>("progress").value = share;
}

/** The worker's handle on the status line. */
export const progress: Progress = proxy((text: string, share: number) => showStatus(text, share));

export function showError(text: string, action?: { label: string; run: () => unknown }): void {
  const notice = element("div", { className: "notice" }, element("p", {}, text));
  if (action) {
    notice.append(
      smallButton(action.label, () => {
        if (busy) return;
        notice.remove();
        action.run();
      }),
    );
  }
  notice.append(smallButton("Dismiss", () => notice.remove()));
  byId("alerts").append(notice);
}

export const clearErrors = () => byId("alerts").replaceChildren();

/** `kept` says what survived, and `label` what `run` will do. */
export function offerRecovery(kept: string, label: string, run: () => unknown): void {
  const cause = "The GPU device was lost, which happens when its driver restarts or its memory runs out.";
  showError(`${cause} ${kept}`, { label, run });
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

/**
 * Runs `work` and reports its failure. Meanwhile controls marked data-when="idle" are off, and those marked "busy" on.
 * Without `onLost`, a lost device is reported as any other error.
 */
export async function job(work: () => Promise<unknown>, onLost?: () => unknown): Promise<void> {
  if (busy) return showError("Wait for the running work to finish, or stop it, then try again.");
  // A disabled control drops the keyboard's focus, so it goes to Stop and comes back.
  const focused = document.activeElement as HTMLElement | null;
  const stop = document.getElementById("stop");
  setBusy(true);
  const displaced = focused?.matches(":disabled");
  if (displaced) stop?.focus({ preventScroll: true });
  try {
    await work();
  } catch (error) {
    showStatus(isAbort(error) ? "Stopped." : "That did not finish.");
    if (onLost && isDeviceLost(error)) await onLost();
    else if (!isAbort(error)) showError(messageOf(error));
  } finally {
    const away = [stop, document.body].includes(document.activeElement as HTMLElement);
    setBusy(false);
    if (displaced && away) focused?.focus({ preventScroll: true });
  }
}

export function onSubmit(form: string, handler: () => unknown): void {
  byId(form).onsubmit = (event) => {
    event.preventDefault();
    clearErrors();
    handler();
  };
}
