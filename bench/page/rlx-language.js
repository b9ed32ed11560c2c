// Rlx's language workloads. A time is that of a whole call of `generate`, or of a training step.
import {
  CHECK_PROMPTS,
  CONTEXT,
  LANGUAGE_MODELS,
  answerLength,
  freshPrompt,
  nextTokens,
  promptOf,
} from "./language.js";
import { integers } from "./workloads.js";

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

const loadAdapter = (model, name) =>
  model.loadAdapter(new URL(`models/${name}-adapter/`, location.href), { cache: false });

/** Resolves to an adapter to train, and a batch of BATCHxLENGTH tokens that are all learnt. */
export async function openAdapter(rlx, options, name, size) {
  const model = await rlx.loadLanguageModel(new URL(`models/${name}/`, location.href), { ...options, cache: false });
  const [batch, length] = size.split("x").map(Number);
  const ids = { shape: [batch, length], data: integers(batch * length, 1, LANGUAGE_MODELS[name].words) };
  return { model, adapter: await loadAdapter(model, name), ids };
}

export async function useAdapter(model, name) {
  const answer = async () => (await model.generate(CHECK_PROMPTS[0], { ...GREEDY, maxTokens: 8 })).text;
  const before = await answer();
  await loadAdapter(model, name);
  if ((await answer()) === before) throw new Error("the adapter did not change the answer");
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

async function likeliest(model, prompt) {
  const { data, shape } = await model.logits(prompt);
  const last = data.subarray(-shape[1]);
  return [...last.keys()].sort((a, b) => last[b] - last[a]).slice(0, LIKELY);
}

/** No peer has the adapter, so the token of a decoding step is checked against the logits of the whole text. */
async function adapterChecks(model) {
  const [likely, checks] = [[], []];
  for (const prompt of CHECK_PROMPTS) {
    const [first, second] = (await model.generate(prompt, { ...GREEDY, maxTokens: 2 })).tokens;
    checks.push(second);
    likely.push(await likeliest(model, [...prompt, first]));
  }
  return { likely, checks };
}

export async function languageChecks(model) {
  if (model.adapter) return adapterChecks(model);
  const likely = [];
  for (const prompt of CHECK_PROMPTS) likely.push(await likeliest(model, prompt));
  const next = async (prompt) => (await model.generate(prompt, { ...GREEDY, maxTokens: 1 })).tokens[0];
  return { likely, checks: await nextTokens(next) };
}
