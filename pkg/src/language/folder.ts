// Reads a model as transformers saves it: config.json, the tokenizer's files and safetensors.
import { core } from "../core/load.js";
import { MissingFile } from "../hub/body.js";
import { type Repository, optional } from "../hub/repository.js";
import { readSafetensorsHeader, streamWeightFiles } from "../hub/weights.js";
import { type ModelConfig, loadEncoder } from "../tokenizer/files.js";
import type { Named, Precision } from "../types.js";
import { ChatTemplate } from "./chat-template.js";
import { defaultsOfConfig } from "./defaults.js";
import type { Loading } from "./loading.js";
import type { Conventions } from "./prompt.js";

type Config = ModelConfig & Named<unknown>;

async function readTemplate(repository: Repository): Promise<ChatTemplate | undefined> {
  const own = await optional(repository.text("chat_template.jinja", (text) => text));
  if (own) return new ChatTemplate(own);
  const settings = repository.texts.get("tokenizer_config.json");
  const stated: unknown = settings && JSON.parse(new TextDecoder().decode(settings)).chat_template;
  // The others in a list are for tools and the like.
  const text = Array.isArray(stated) ? stated.find((entry) => entry?.name === "default")?.template : stated;
  return text && typeof text === "string" ? new ChatTemplate(text) : undefined;
}

/** Many repositories hold GGUF files and nothing else. */
function withHint(error: unknown): never {
  if (error instanceof MissingFile) error.message += "; for a GGUF file, name it with the option file";
  throw error;
}

export async function readFolder(repository: Repository, precision: Precision, loading: Loading): Promise<Conventions> {
  // Described while the file is being checked, so that a config which cannot be used is not cached.
  const describe = (config: Config, json: string) => {
    loading.describe((session, length) => core.LanguageHandle.from_config(session, json, precision, length));
    return config;
  };
  const config = await repository.json("config.json", describe).catch(withHint);
  const encoder = await loadEncoder(repository, config);
  const template = await readTemplate(repository);
  const defaultsOf = (settings: Named<unknown>) => defaultsOfConfig(settings, config, encoder);
  // Older models keep those settings in config.json.
  const defaults = (await optional(repository.json("generation_config.json", defaultsOf))) ?? defaultsOf(config);
  await streamWeightFiles(repository, async (body) => loading.read(body, await readSafetensorsHeader(body))).catch(
    withHint,
  );
  return { encoder, template, defaults };
}
