// What every peer's language workloads share. host/language.py makes the models, in which a letter's id is its code.
import { integers } from "./workloads.js";

export const CONTEXT = 4096;
export const LANGUAGE_MODELS = {
  smollm2: { layers: 30, kvHeads: 3, head: 64, words: 49152 },
  "qwen-1.5b": { layers: 28, kvHeads: 2, head: 128 },
};

/** How many tokens a decoding sample takes. */
export const answerLength = (backend) => (backend === "wasm" ? 32 : 64);

const LETTER_A = 97;
const letters = (length, seed) => [...integers(length, seed, 26)].map((letter) => LETTER_A + letter);

export const promptOf = (length) => letters(Number(length), 1);

let prompts = 0;
/** It starts unlike the last few, so that no part of it is in a cache. */
export const freshPrompt = (length) => promptOf(length).with(0, LETTER_A + (prompts++ % 26));

/** Each peer reports its next token for each of these. */
export const CHECK_PROMPTS = [2, 3, 4].map((seed) => letters(8, seed));

export async function nextTokens(next) {
  const tokens = [];
  for (const prompt of CHECK_PROMPTS) tokens.push(await next(prompt));
  return tokens;
}
