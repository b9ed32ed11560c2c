// Examples that the user writes: a question with its answer, or a correction of an answer in the conversation.
import type { Message } from "rlx";
import { byId, onSubmit, valueOf } from "../../shared/dom.js";
import { newId } from "../../shared/ids.js";
import { count } from "../../shared/numbers.js";
import { announce } from "../loading.js";
import { stored } from "../store.js";
import { allExamples, correctionOf, saveExamples } from "../teaching/store.js";
import { MOST_CHARACTERS, MOST_EXAMPLES, answerOf, lengthOf, questionOf, turn, wordingOf } from "./example.js";

const field = (id: string) => byId<HTMLTextAreaElement>(id);
const typedTurn = (form: string) => turn(valueOf(`${form}-question`).trim(), valueOf(`${form}-answer`).trim());

/** Gives the reason if it was not added. A second correction of an answer takes the place of the first. */
function add(messages: Message[], corrects?: string): string | undefined {
  if (!questionOf(messages)) return "Write a question.";
  if (!answerOf(messages)) return "Write the answer that the model should give.";
  if (lengthOf(messages) > MOST_CHARACTERS) return `An example may have up to ${count(MOST_CHARACTERS, "character")}.`;
  const replaced = corrects === undefined ? undefined : correctionOf(corrects);
  if (replaced && wordingOf(replaced.messages) === wordingOf(messages)) return undefined;
  const others = allExamples().filter((example) => example !== replaced);
  if (others.some((other) => wordingOf(other.messages) === wordingOf(messages)))
    return "You have that example already.";
  if (others.length >= MOST_EXAMPLES) return `The page takes up to ${count(MOST_EXAMPLES, "example")}.`;
  void saveExamples([{ id: newId(), messages, ...(corrects && { corrects }) }], replaced ? [replaced] : []);
  announce("The example is added.");
  return undefined;
}

function addWritten(): void {
  const refusal = add(typedTurn("example"));
  byId("example-refusal").textContent = refusal ?? "";
  if (refusal) return;
  field("example-question").value = "";
  field("example-answer").value = "";
  field("example-question").focus();
}

/** The conversation before an exchange, with the user's corrections in place of the model's answers. */
function messagesBefore(key: string): Message[] {
  return stored().flatMap(([other, exchange]) => {
    if (other >= key || !exchange?.answer) return [];
    const correction = correctionOf(other);
    return correction ? correction.messages.slice(-2) : turn(exchange.question, exchange.answer);
  });
}

export function correct(key: string): void {
  const [, exchange] = stored().find(([other]) => other === key) ?? [];
  if (!exchange) return;
  const messages = correctionOf(key)?.messages ?? turn(exchange.question, exchange.answer);
  const earlier = messagesBefore(key);
  const withEarlier = byId<HTMLInputElement>("with-earlier");
  const dialog = byId<HTMLDialogElement>("correction");
  field("correction-question").value = questionOf(messages);
  field("correction-answer").value = answerOf(messages);
  withEarlier.checked = messages.length > 2;
  withEarlier.closest("label")!.hidden = earlier.length === 0;
  byId("correction-refusal").textContent = "";
  onSubmit("correction-form", () => {
    const refusal = add([...(withEarlier.checked ? earlier : []), ...typedTurn("correction")], key);
    if (refusal) byId("correction-refusal").textContent = refusal;
    else dialog.close();
  });
  dialog.showModal();
  field("correction-answer").select();
}

export function watchWriting(): void {
  onSubmit("example-form", addWritten);
  byId("example-form").oninput = () => (byId("example-refusal").textContent = "");
  byId("cancel-correction").onclick = () => byId<HTMLDialogElement>("correction").close();
}
