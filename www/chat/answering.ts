// In the worker: gets one answer from a model, with as much of the conversation as its context holds.
import {
  type GenerateOptions,
  type GenerateProgress,
  type LanguageModel,
  type Message,
  type Prompt,
  RlxError,
} from "rlx";
import type { Exchange, Report } from "./exchange.js";

export interface Question {
  text: string;
  earlier: Pick<Exchange, "question" | "answer">[];
  /** How many of those the last answer went without. Starting from the same one keeps the model's cache of use. */
  leftOut: number;
  temperature?: number;
}

export interface Listener {
  signal: AbortSignal;
  onReading(done: number, total: number): void;
  onReport(report: Report): void;
}

/** A conversation is cut when it takes this share of the context, so that an answer has room. */
const CROWDED = 0.75;
/** A cut goes this far, since the model must read everything again after each one. */
const AFTER_A_CUT = 0.5;
/** A model that was not taught to chat rarely ends by itself. */
const CONTINUED_TOKENS = 128;

class Crowded extends Error {}

const says = (error: unknown, pattern: RegExp) => error instanceof RlxError && pattern.test(error.message);

function messagesOf({ text, earlier }: Question, leftOut: number): Message[] {
  const turns = earlier.slice(leftOut).flatMap(({ question, answer }) => [
    { role: "user", content: question },
    { role: "assistant", content: answer },
  ]);
  return [...turns, { role: "user", content: text }];
}

interface Attempt extends Pick<GenerateOptions, "temperature" | "maxTokens"> {
  leftOut: number;
  /** A prompt of more tokens is given up before any of it is read. */
  longest: number;
}

async function write(model: LanguageModel, prompt: Prompt, attempt: Attempt, listener: Listener): Promise<Report> {
  const { leftOut, longest, ...options } = attempt;
  const report: Report = { answer: "", ending: "unfinished", tokens: 0, tokensPerSecond: 0, leftOut };
  let firstAt = 0;
  let isFull = false;
  function onProgress({ promptTokens, promptDone, newTokens }: GenerateProgress): void {
    if (promptTokens > longest) throw new Crowded();
    if (newTokens === 0) return listener.onReading(promptDone, promptTokens);
    // The first token's time is the prompt's, so the rate is that of the others.
    if (newTokens === 1) firstAt = performance.now();
    else report.tokensPerSecond = (1000 * (newTokens - 1)) / Math.max(performance.now() - firstAt, 0.1);
    report.tokens = newTokens;
    isFull = promptTokens + newTokens === model.contextLength;
  }
  for await (const piece of model.stream(prompt, { ...options, signal: listener.signal, onProgress })) {
    report.answer += piece;
    listener.onReport(report);
  }
  if (report.tokens === 0) throw new Crowded();
  return { ...report, ending: isFull ? "full" : "ended" };
}

const doesNotFit = (error: unknown) => error instanceof Crowded || says(error, /^the prompt has .* than the context/);

async function converse(model: LanguageModel, question: Question, listener: Listener): Promise<Report> {
  const { earlier, temperature } = question;
  let share = CROWDED;
  for (let leftOut = Math.min(question.leftOut, earlier.length); ; leftOut++) {
    const isAlone = leftOut === earlier.length;
    const longest = isAlone ? Infinity : share * model.contextLength;
    try {
      return await write(model, messagesOf(question, leftOut), { temperature, leftOut, longest }, listener);
    } catch (error) {
      if (isAlone || !doesNotFit(error)) throw error;
      share = AFTER_A_CUT;
    }
  }
}

async function continueText(model: LanguageModel, question: Question, listener: Listener): Promise<Report> {
  const attempt = { temperature: question.temperature, maxTokens: CONTINUED_TOKENS, leftOut: 0, longest: Infinity };
  return { ...(await write(model, question.text, attempt, listener)), ending: "continued" };
}

export async function answer(model: LanguageModel, question: Question, listener: Listener): Promise<Report> {
  try {
    return await converse(model, question, listener).catch((error: unknown) => {
      if (!says(error, /has no chat template/)) throw error;
      return continueText(model, question, listener);
    });
  } catch (cause) {
    if (!doesNotFit(cause)) throw cause;
    const room = model.contextLength.toLocaleString("en");
    throw new Error(`Your message is too long for this model, whose context holds ${room} tokens.`, { cause });
  }
}
