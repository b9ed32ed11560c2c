// What a model's files say about generating: how to sample, and which tokens end an answer.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { GgufHeader } from "../hub/gguf.js";
import { warnOnce } from "../ignored.js";
import type { Encoder } from "../tokenizer/encoder.js";
import type { Named } from "../types.js";
import { type Sampling, USUAL, checkStop, overridden } from "./sampling.js";

export interface Defaults {
  sampling: Sampling;
  stop: string[];
  endTokens: Set<number>;
}

const CONFIG_NAMES = {
  temperature: "temperature",
  topK: "top_k",
  topP: "top_p",
  minP: "min_p",
  repetitionPenalty: "repetition_penalty",
};
const GGUF_NAMES = { ...CONFIG_NAMES, temperature: "temp", repetitionPenalty: "penalty_repeat" };

/** transformers' settings that change an answer and are not followed, each with the value at which it does nothing. */
const NOT_FOLLOWED: Named<unknown> = {
  bad_words_ids: null,
  begin_suppress_tokens: null,
  constraints: null,
  dola_layers: null,
  encoder_no_repeat_ngram_size: 0,
  encoder_repetition_penalty: 1,
  epsilon_cutoff: 0,
  eta_cutoff: 0,
  exponential_decay_length_penalty: null,
  force_words_ids: null,
  forced_bos_token_id: null,
  forced_eos_token_id: null,
  guidance_scale: 1,
  max_time: null,
  min_length: 0,
  min_new_tokens: 0,
  no_repeat_ngram_size: 0,
  num_beams: 1,
  num_return_sequences: 1,
  penalty_alpha: 0,
  sequence_bias: null,
  suppress_tokens: null,
  token_healing: false,
  top_h: null,
  typical_p: 1,
  watermarking_config: null,
};

/** Many GGUF files list only one of their end tokens, so llama.cpp also knows these by their spelling. */
const END_SPELLINGS = ["<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>"];

function warnOfSetting(name: string, value: unknown): void {
  warnOnce(`the model's generation setting ${name}, ${check.show(value)}, is not supported. It is ignored.`);
}

/** The checks are those of a caller's options, but here the fault is a file's. */
function fromFile(read: () => Defaults): Defaults {
  try {
    return read();
  } catch (cause) {
    if (!(cause instanceof RlxError) || cause.code !== "argument") throw cause;
    throw new RlxError("format", cause.message, { cause });
  }
}

function idsOfSpecial(encoder: Encoder | undefined, spelling: string | undefined): number[] {
  const ids = encoder && spelling ? encoder.encode([spelling], Infinity, false).ids : [];
  return ids.length === 1 && encoder!.isSpecial(ids[0]) ? ids : [];
}

/** `settings` are generation_config.json's. */
export function defaultsOfConfig(settings: Named<unknown>, config: Named<unknown>, encoder?: Encoder): Defaults {
  for (const [name, idle] of Object.entries(NOT_FOLLOWED)) {
    const value = settings[name] ?? idle;
    if (value !== idle && !(Array.isArray(value) && value.length === 0)) warnOfSetting(name, value);
  }
  return fromFile(() => {
    const sampling = overridden({ ...USUAL, temperature: 1 }, (setting) => {
      const name = CONFIG_NAMES[setting];
      // Files that are written for vLLM turn top_k off with -1.
      return [name === "top_k" && settings[name] === -1 ? 0 : (settings[name] ?? undefined), name];
    });
    if (!check.flag(settings.do_sample ?? false, "do_sample")) sampling.temperature = 0;
    const stated = settings.eos_token_id ?? config.eos_token_id;
    const ends = stated === undefined ? idsOfSpecial(encoder, encoder?.habits.roles.eos_token) : [stated ?? []].flat();
    return {
      sampling,
      stop: checkStop([settings.stop_strings ?? []].flat(), "stop_strings"),
      // Some files write -1 for none.
      endTokens: new Set(ends.map((id) => check.whole(id, "eos_token_id", -1))),
    };
  });
}

export function defaultsOfGguf(header: GgufHeader, encoder?: Encoder): Defaults {
  for (const name of ["general.sampling.mirostat", "general.sampling.xtc_probability"]) {
    const value = header.get(name, "number");
    if (value) warnOfSetting(name, value);
  }
  const stated = ["eos", "eot", "eom"].flatMap((role) => header.get(`tokenizer.ggml.${role}_token_id`, "number") ?? []);
  const spelt = [encoder?.habits.roles.eos_token, ...END_SPELLINGS].flatMap((token) => idsOfSpecial(encoder, token));
  return fromFile(() => ({
    sampling: overridden(USUAL, (setting) => {
      const name = `general.sampling.${GGUF_NAMES[setting]}`;
      const value = header.get(name, "number");
      // To llama.cpp, a negative value turns the setting off.
      return [value && Math.max(value, 0), name];
    }),
    stop: [],
    endTokens: new Set([...stated, ...spelt]),
  }));
}
