// In the worker: answers one prompt without an adapter and with it.
import type { LanguageModel, Message } from "rlx";
import { type Handle, useAdapter } from "./in-use.js";

export type Side = "before" | "after";
export type OnText = (side: Side, text: string) => unknown;

/** A base model can go on for minutes. */
const MOST_TOKENS = 128;

/** Both answers are greedy, so that only the adapter makes them differ. One that is cut short ends in an ellipsis. */
export async function compare(
  model: LanguageModel,
  prompt: Message[],
  adapter: Handle,
  signal: AbortSignal,
  onText: OnText,
): Promise<void> {
  for (const side of ["after", "before"] as const) {
    await useAdapter(model, side === "after" ? adapter : undefined);
    let text = "";
    let tokens = 0;
    const onProgress = ({ newTokens }: { newTokens: number }) => void (tokens = newTokens);
    for await (const piece of model.stream(prompt, { temperature: 0, maxTokens: MOST_TOKENS, signal, onProgress })) {
      text += piece;
      void onText(side, text);
    }
    await onText(side, tokens === MOST_TOKENS ? `${text.trimEnd()}…` : text);
  }
}
