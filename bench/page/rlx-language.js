// Rlx's language workloads. A time is that of a whole call of `generate`.
import { CHECK_PROMPTS, CONTEXT, answerLength, freshPrompt, nextTokens, promptOf } from "./language.js";

const GREEDY = { temperature: 0 };
const SAMPLED = { temperature: 0.8, topK: 40, topP: 0.95, minP: 0.05, repetitionPenalty: 1.1, seed: 1 };
/** Peers round differently, so a next token counts as equal if it is among this many of our best. */
const LIKELY = 10;

/** Resolves to the model, and the facts of its loading. */
export async function openLanguageModel(rlx, options, name) {
  const url = new URL(`models/${name}.gguf`, location.href);
  const start = performance.now();
  let fileBytes;
  const onProgress = ({ total }) => (fileBytes = total);
  const model = await rlx.loadLanguageModel(url, { ...options, cache: false, contextLength: CONTEXT, onProgress });
  return { model, loadMs: performance.now() - start, fileBytes };
}

export function prefillStep(model, length) {
  return async () => (await model.generate(freshPrompt(length), { ...GREEDY, maxTokens: 1 })).tokens;
}

/** The prompt stays in the cache, so a call is one step for each new token. */
export async function decodeStep(model, length, { backend, variant }) {
  const prompt = promptOf(length);
  const options = { ...(variant === "sampled" ? SAMPLED : GREEDY), maxTokens: answerLength(backend) };
  await model.generate(prompt, { ...GREEDY, maxTokens: 1 });
  return async (computed) => {
    const start = performance.now();
    const { tokens } = await model.generate(prompt, options);
    if (tokens.length !== options.maxTokens) throw new Error(`the answer ended after ${tokens.length} tokens`);
    computed((performance.now() - start) / tokens.length);
    return tokens;
  };
}

export async function languageChecks(model) {
  const likely = [];
  for (const prompt of CHECK_PROMPTS) {
    const { data, shape } = await model.logits(prompt);
    const last = data.subarray(-shape[1]);
    likely.push([...last.keys()].sort((a, b) => last[b] - last[a]).slice(0, LIKELY));
  }
  const next = async (prompt) => (await model.generate(prompt, { ...GREEDY, maxTokens: 1 })).tokens[0];
  return { likely, checks: await nextTokens(next) };
}
