// What the page says when a teaching cannot begin, or breaks off.
import { showError } from "../../shared/notices.js";
import { count, shorten } from "../../shared/numbers.js";
import { isAbort, isDeviceLost, messageOf } from "../../shared/remote.js";
import { type Example, questionOf } from "../examples/example.js";
import { removeExamples } from "../examples/list.js";
import type { Misfit } from "./training.js";

const NAMED_MISFITS = 5;
export const KEPT = "Your examples and any earlier adapter are kept.";

function placeOf({ origin, messages }: Example, index: number): string {
  if (origin) return `Line ${origin.line} of ${origin.file} (example ${index + 1})`;
  return `Example ${index + 1} (“${shorten(questionOf(messages), 40)}”)`;
}

export function reportMisfits(examples: Example[], misfits: Misfit[]): void {
  const named = misfits
    .slice(0, NAMED_MISFITS)
    .map(({ index, cause }) => `${placeOf(examples[index], index)}: ${cause}`);
  const rest = misfits.length > named.length ? [`…and ${misfits.length - named.length} more.`] : [];
  showError([`This model cannot learn ${count(misfits.length, "example")}.`, ...named, ...rest].join("\n"), {
    label: misfits.length === 1 ? "Remove it" : "Remove them",
    run: () => removeExamples(misfits.map(({ index }) => examples[index])),
  });
}

function causeOf(error: unknown): string {
  const { code } = Object(error) as { code?: string };
  const message = messageOf(error);
  if (code === "diverged")
    return "The teaching diverged: its numbers stopped being finite. Try fewer epochs, or start afresh.";
  if (code === "limit" || /out of memory|allocation failed/i.test(message)) {
    return `The teaching needs too much memory (${message}). Try shorter examples, a smaller model or another backend.`;
  }
  return `The teaching failed: ${message.replace(/\.$/, "")}.`;
}

/** A stop and a lost device have their own reports. */
export function explained(error: unknown): unknown {
  return isAbort(error) || isDeviceLost(error) ? error : new Error(`${causeOf(error)} ${KEPT}`, { cause: error });
}
