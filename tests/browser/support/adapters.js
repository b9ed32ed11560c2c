// The adapters and batches of tests/fixtures/make/adapters.py, and checks against PEFT's answers.
import { assertEqual, assertNear } from "./assert.js";
import { assertMatches, loadExpected } from "./expected.js";
import { using } from "./graphs.js";
import { assertNearlyGreedy, assertWithinNoise } from "./language-answers.js";
import { adapterFiles, languageBatch } from "./adapter-files.js";

export const ADAPTERS = await loadExpected("adapters");
export const ADAMW = { optimizer: "adamw", lr: 3e-3, weightDecay: 0.1 };
export const SGD = { optimizer: "sgd", lr: 0.01, weightDecay: 0.1 };
export const F32 = { precision: "f32" };
export const BATCHES = [0, 1, 2, 3].map(languageBatch);

export const baseOf = (name) => name.split(",")[0];
export const filesOf = (name, settings, change) => adapterFiles(ADAPTERS[name].info, settings, change);

/** Takes the batches in turn, from step `from` up to step `to`. */
export async function lossesOf(trainer, { batches = BATCHES, from = 0, to = 20 } = {}) {
  const losses = [];
  for (let step = from; step < to; step++) {
    const { x, y } = batches[step % batches.length];
    await trainer.step(x, y);
    losses.push(await trainer.loss());
  }
  return losses;
}

/** Gives the largest difference. */
export function assertLosses(losses, { data }, tolerance = 1e-3) {
  assertNear(losses, data, tolerance, "losses");
  return Number(Math.max(...losses.map((loss, at) => Math.abs(loss - data[at]))).toPrecision(2));
}

export const greedy = async (model, prompt, maxTokens = 12) =>
  (await model.generate(prompt, { maxTokens, temperature: 0 })).tokens;

/** The model answers as PEFT does with that case's adapter. `noise` is one of language-answers.js. Gives the error. */
export async function assertAdapted(model, name, noise = 0) {
  const { info, tensors } = ADAPTERS[name];
  const logits = await model.logits(info.prompt);
  const error = noise ? assertWithinNoise(logits, tensors.logits, noise) : assertMatches(logits, tensors.logits, name);
  if (noise) await assertNearlyGreedy(model, info.prompt, info.greedy.length, noise);
  else assertEqual(await greedy(model, info.prompt), info.greedy, `the greedy tokens of ${name}`);
  return Number(error.toPrecision(2));
}

/** Loads a case's adapter, and compares its answers and then twenty steps with PEFT's. Gives the errors. */
export async function assertFollowsPeft(model, name, { noise = 0, settings = ADAMW } = {}) {
  const expected = ADAPTERS[name].tensors[settings === SGD ? "sgd" : "losses"];
  return using(await model.loadAdapter(filesOf(name)), async (adapter) => {
    const logits = await assertAdapted(model, name, noise);
    // In PyTorch, rounding the products' inputs moves k-types' losses by two thirds of this, and llama's by less.
    const tolerance = Math.max(1e-3, (noise * expected.data[0]) / 3);
    const losses = await using(adapter.trainer(settings), lossesOf);
    return { logits, losses: assertLosses(losses, expected, tolerance) };
  });
}
