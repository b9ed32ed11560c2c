// Has the worker load the chosen model, and says how that went.
import { NAMES } from "../shared/backends.js";
import { byId } from "../shared/dom.js";
import { job, showStatus } from "../shared/job.js";
import { offerRecovery, withdraw } from "../shared/notices.js";
import { count } from "../shared/numbers.js";
import { chosenModel } from "./choice.js";
import { worker } from "./connection.js";

/** For screen readers, which should hear a whole answer and not each token. */
export function announce(text: string): void {
  byId("spoken").textContent = text;
}

export function showUnloaded(): void {
  byId("loaded").textContent = "No model is loaded.";
}

export async function load(): Promise<{ id: string; name: string }> {
  const choice = chosenModel();
  withdraw("offer");
  // On a phone, the status line is far from the model's form.
  const showProgress = (text: string, share: number) => {
    byId("loaded").textContent = text;
    showStatus(text, share);
  };
  try {
    const { backend, contextLength } = await worker.load(choice, showProgress);
    const context = `with a context of ${count(contextLength, "token")}`;
    byId("loaded").textContent = `${choice.name} is loaded on ${NAMES[backend]}, ${context}.`;
  } catch (error) {
    showUnloaded();
    throw error;
  }
  showStatus("Ready.");
  return { id: choice.id, name: choice.name };
}

export async function loadAndSay(): Promise<void> {
  announce(`${(await load()).name} is loaded.`);
}

export function onLost(): void {
  showUnloaded();
  offerRecovery("The conversation is kept.", "Load the model again", () => job(loadAndSay, onLost));
}
