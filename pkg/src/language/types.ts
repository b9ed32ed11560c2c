// The plain data that crosses a language model's interface.
import type { LoadOptions, Precision } from "../types.js";

export interface LanguageModelOptions extends Omit<LoadOptions, "policy"> {
  /** How safetensors weights are stored. Default "q8". A GGUF file keeps its own types, and refuses this. */
  precision?: Precision;
  /** A .gguf file in the repository or folder. */
  file?: string;
  /** The most tokens in a prompt and its answer together. Default: the model's, at most 4,096. */
  contextLength?: number;
  /** Makes the calls that have no seed of their own repeat from one load to the next. */
  seed?: number;
}

export interface Message {
  role: string;
  content: string;
}

/** Messages go through the model's chat template. A string is continued as it is, and numbers are token ids. */
export type Prompt = string | readonly Message[] | readonly number[];

/** The defaults are generation_config.json's, except that `maxTokens` defaults to the room left in the context. */
export interface GenerateOptions {
  maxTokens?: number;
  /** 0 is greedy; more samples. */
  temperature?: number;
  /** 0 keeps every token. */
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  /** Left out of the text. */
  stop?: readonly string[];
  seed?: number;
  signal?: AbortSignal;
  /** Called when the call's turn comes, after each block of the prompt, and after each new token. */
  onProgress?: (progress: GenerateProgress) => void;
}

export interface BatchOptions {
  /** Default 4. */
  batchSize?: number;
  /** Cuts each example to this many tokens. Without it, one that is longer than the context is refused. */
  maxLength?: number;
  /** Default true, and then examples of similar length go together. Otherwise they keep their order. */
  shuffle?: boolean;
}

export interface GenerateProgress {
  promptTokens: number;
  /** How many of those are read. It starts at what the last call left in the cache. */
  promptDone: number;
  newTokens: number;
}

export interface Generated {
  /** Without special tokens. */
  text: string;
  /** The new ones, an end token included. */
  tokens: number[];
  /** An end token, a stop string, or `maxTokens` or a full context. */
  reason: "end" | "stop" | "length";
}
