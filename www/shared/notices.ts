// The messages at the foot of the page. Each has a topic, by which it is withdrawn when it stops being true.
import { byId, element, smallButton } from "./dom.js";

export type Topic =
  /** What went wrong in the last action. It goes when the next job begins. */
  | "error"
  /** Why an action did not begin. It also goes when any field is changed. */
  | "refusal"
  /** It goes when the running job ends. */
  | "wait"
  /** A way to go on with unfinished work. The page withdraws it when other work takes that work's place. */
  | "offer"
  /** The page withdraws it when everything is saved. */
  | "storage";

export interface Action {
  label: string;
  run: () => unknown;
}

const noticesOn = (topic: Topic) => [...byId("alerts").querySelectorAll(`[data-topic=${topic}]`)];

/** It takes the place of a notice that says the same. */
export function showNotice(topic: Topic, text: string, action?: Action): void {
  const notice = element("div", { className: "notice", "data-topic": topic }, element("p", {}, text));
  if (action) {
    const button = smallButton(action.label, () => {
      notice.remove();
      action.run();
    });
    button.dataset.when = "idle";
    button.disabled = document.body.dataset.state === "busy";
    notice.append(button);
  }
  notice.append(smallButton("Dismiss", () => notice.remove()));
  for (const other of noticesOn(topic)) if (other.textContent === notice.textContent) other.remove();
  byId("alerts").append(notice);
}

export function withdraw(...topics: Topic[]): void {
  for (const notice of topics.flatMap(noticesOn)) notice.remove();
}

export const showError = (text: string, action?: Action) => showNotice("error", text, action);

export const DEVICE_LOST = "The GPU device was lost, which happens when its driver restarts or its memory runs out.";

/** `kept` says what survived, and `label` what `run` will do. */
export function offerRecovery(kept: string, label: string, run: () => unknown): void {
  showNotice("offer", `${DEVICE_LOST} ${kept}`, { label, run });
}
