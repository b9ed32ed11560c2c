// One message and the model's answer to it, as it is stored and shown.

const ENDINGS = ["unfinished", "ended", "stopped", "full", "continued"] as const;

export interface Exchange {
  question: string;
  answer: string;
  /** "full" is an answer that used up the context. A model with no chat template has "continued" the question. */
  ending: (typeof ENDINGS)[number];
  /** Who answered: the model's name, and whether it had an adapter. */
  model: string;
  tokens: number;
  /** 0 until there are two tokens to time. */
  tokensPerSecond: number;
  /** How many of the earliest exchanges did not fit in the model's context. */
  leftOut: number;
}

/** What the worker says about an answer. */
export type Report = Omit<Exchange, "question" | "model">;

export function isExchange(value: unknown): value is Exchange {
  const { question, answer, ending, model, tokens, tokensPerSecond, leftOut } = Object(value) as Exchange;
  return (
    [question, answer, model].every((text) => typeof text === "string") &&
    [tokens, leftOut].every((number) => Number.isInteger(number) && number >= 0) &&
    Number.isFinite(tokensPerSecond) &&
    ENDINGS.includes(ending)
  );
}
