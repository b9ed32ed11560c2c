// What a sentence-transformers repository says about reading a text, and about making one vector of its hidden states.
import { RlxError } from "../errors.js";
import { type Repository, optional } from "../hub/repository.js";
import type { Named } from "../types.js";
import type { Architecture } from "./architecture.js";

export interface SentenceSettings {
  maxLength?: number;
  lowercase: boolean;
  prompts: Named<string>;
  defaultPrompt: string;
  /** Whether a prompt's tokens are pooled with the text's. */
  poolsPrompt: boolean;
  /** How many of an embedding's numbers are kept. */
  keptWidth?: number;
  /** Those of the modules that have weights. */
  folders: string[];
  /** What the files ask for that cannot be done. */
  refusal?: RlxError;
}

function usualSettings(): SentenceSettings {
  return { lowercase: false, prompts: {}, defaultPrompt: "", poolsPrompt: true, folders: [] };
}

/** For a model that is not read as a sentence-transformers one. */
export function plainSettings({ handle }: Architecture): SentenceSettings {
  handle.add_module("Normalize", "", "{}");
  return usualSettings();
}

interface Module {
  /** A Python class, and its own name. */
  type: string;
  kind: string;
  path: string;
}

/** sentence_bert_config.json. */
interface Reading extends Named<unknown> {
  max_seq_length?: number;
  do_lower_case?: boolean;
  modality_config?: { text?: Named<unknown> };
}

/** config_sentence_transformers.json. */
interface Encoding {
  model_type?: string;
  prompts?: Named<string>;
  default_prompt_name?: string | null;
  truncate_dim?: number | null;
}

/** Settings that change the result unless they are empty, or have one of these values. */
const HARMLESS: Named<unknown[]> = {
  transformer_task: ["feature-extraction", "sequence-classification"],
  module_output_name: ["token_embeddings", "scores"],
  method: ["forward"],
  method_output_name: ["last_hidden_state", "logits"],
  processing_kwargs: [],
  query_length: [],
  document_length: [],
  query_expansion: [],
  config_args: [],
  config_kwargs: [],
  tokenizer_args: [],
  processor_kwargs: [],
};

function parseModules(list: { type?: unknown; path?: unknown }[]): Module[] {
  if (!Array.isArray(list) || list.some((module) => typeof module?.type !== "string")) {
    throw new RlxError("format", "expected a list of modules, each with a type");
  }
  return list.map(({ type, path }) => ({
    type: String(type),
    kind: String(type).replace(/.*\./, ""),
    path: String(path ?? ""),
  }));
}

function refuseOthers(stated: Reading): void {
  const reading: Named<unknown> = { ...stated, ...stated.modality_config?.text };
  for (const [name, harmless] of Object.entries(HARMLESS)) {
    const value = reading[name] ?? {};
    if (harmless.includes(value) || JSON.stringify(value) === "{}") continue;
    throw new RlxError("unsupported", `${name}, in sentence_bert_config.json, is not supported`);
  }
}

function applyEncoding(settings: SentenceSettings, encoding: Encoding): void {
  const { default_prompt_name: name, truncate_dim: width } = encoding;
  const refuse = (reason: string) => new RlxError("unsupported", `config_sentence_transformers.json: ${reason}`);
  const prompts = Object.entries(encoding.prompts ?? {}).map(([key, prompt]) => [key, String(prompt ?? "")]);
  settings.prompts = Object.fromEntries(prompts);
  if (name && !Object.hasOwn(settings.prompts, name)) throw refuse(`default_prompt_name "${name}" is not in prompts`);
  if (width != null && !(Number.isInteger(width) && width > 0)) throw refuse("truncate_dim must be a whole number");
  settings.defaultPrompt = name ? settings.prompts[name] : "";
  settings.keptWidth = width ?? undefined;
  if (encoding.model_type === "CrossEncoder" && settings.defaultPrompt) {
    throw new RlxError("unsupported", "a cross-encoder's default_prompt_name is not supported");
  }
}

/**
 * Also adds the modules to the architecture. With `isBert`, it reads them as `loadBert` always has: Dense is refused, a
 * Pooling's config may be missing, and a refusal waits in the settings.
 */
export async function loadSentenceSettings(
  repository: Repository,
  architecture: Architecture,
  isBert = false,
): Promise<SentenceSettings> {
  const [listed, usualReading] = await Promise.all([
    optional(repository.json("modules.json", parseModules)),
    optional(repository.json<Reading>("sentence_bert_config.json")),
  ]);
  const lacksPooling = !listed?.some(({ kind }) => kind === "Pooling");
  const olderName = `sentence_${architecture.name}_config.json`;
  const reading = usualReading ?? (listed && !isBert ? await optional(repository.json<Reading>(olderName)) : {}) ?? {};
  const settings = { ...usualSettings(), maxLength: reading.max_seq_length, lowercase: reading.do_lower_case === true };

  async function add({ type, kind, path }: Module): Promise<void> {
    const { handle } = architecture;
    // loadBert has always read the model at the top, wherever this says that it is.
    if (kind === "Transformer" && isBert) return;
    if (kind === "Dense" && isBert) throw new RlxError("unsupported", "a Dense module needs loadTextModel");
    if (kind !== "Pooling" && kind !== "Dense") return handle.add_module(type, path, "{}");
    if (kind === "Dense" && lacksPooling) {
      throw new RlxError("unsupported", "a Dense module with no Pooling, as in ColBERT, is not supported");
    }
    if (kind === "Dense") settings.folders.push(path);
    const adding = repository.json(`${path || "1_Pooling"}/config.json`, (config: Named<unknown>, json) => {
      if (config.include_prompt === false) settings.poolsPrompt = false;
      handle.add_module(type, path, json);
    });
    await (isBert || !listed ? optional(adding) : adding);
  }
  async function orLater(step: () => unknown): Promise<void> {
    try {
      await step();
    } catch (error) {
      if (!isBert || !(error instanceof RlxError) || error.code !== "unsupported") throw error;
      settings.refusal ??= error;
    }
  }

  const usual = ["Pooling", "Normalize"].map((kind) => ({ type: kind, kind, path: "" }));
  if (isBert && listed && lacksPooling) await orLater(() => add(usual[0]));
  for (const module of listed ?? usual) await orLater(() => add(module));
  await orLater(() => refuseOthers(reading));
  const encoding = listed && (await repository.extra<Encoding>("config_sentence_transformers.json"));
  if (encoding) await orLater(() => applyEncoding(settings, encoding));
  return settings;
}
