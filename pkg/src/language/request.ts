// One call's arguments: checked, copied so that the caller may change its own, and completed from the model's defaults.
import type { Attached } from "../adapters/base.js";
import * as check from "../check.js";
import { warnOnce } from "../ignored.js";
import type { Defaults } from "./defaults.js";
import { type CheckedPrompt, checkPrompt } from "./prompt.js";
import { type Sampling, checkStop, overridden } from "./sampling.js";
import type { GenerateOptions, Prompt } from "./types.js";

const OPTIONS = "maxTokens temperature topK topP minP repetitionPenalty stop seed signal onProgress";

export interface Request extends Pick<GenerateOptions, "seed" | "signal" | "onProgress"> {
  prompt: CheckedPrompt;
  maxTokens: number;
  sampling: Sampling;
  stop: string[];
  adapter?: Attached;
}

export function requestOf(prompt: Prompt, options: GenerateOptions, defaults: Defaults): Request {
  const { maxTokens, stop, seed, signal, onProgress } = check.only(options, OPTIONS);
  check.expect(signal === undefined || signal instanceof AbortSignal, "signal", "an AbortSignal", signal);
  const sampling = overridden(defaults.sampling, (setting) => [options[setting], setting]);
  // As in transformers, a filter does not turn sampling on.
  if (options.temperature === undefined && sampling.temperature === 0) {
    for (const name of ["topK", "topP", "minP"] as const) {
      if (options[name] === undefined) continue;
      warnOnce(`"${name}" is ignored, as this model is greedy by default: give a temperature to sample`);
    }
  }
  return {
    prompt: checkPrompt(prompt),
    maxTokens: maxTokens === undefined || maxTokens === Infinity ? Infinity : check.whole(maxTokens, "maxTokens"),
    sampling,
    stop: stop === undefined ? defaults.stop : checkStop(stop, "stop"),
    seed: seed === undefined ? undefined : check.seed(seed),
    signal,
    onProgress: onProgress === undefined ? undefined : check.callback(onProgress, "onProgress"),
  };
}
