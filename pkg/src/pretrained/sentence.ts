// What a sentence-transformers repository says about turning hidden states into one vector per text.
import { RlxError } from "../errors.js";
import { type Repository, optional } from "../hub/repository.js";

export interface SentenceSettings {
  pooling: "mean" | "cls";
  normalize: boolean;
  /** What the files ask for that is not implemented. `embed` refuses its defaults rather than give other vectors. */
  unsupported?: string;
  maxLength?: number;
  lowercase: boolean;
}

interface Module {
  kind: string;
  path: string;
}
type PoolingConfig = { pooling_mode?: string | string[] } & Record<string, unknown>;

const OLDER_NAMES: Record<string, string> = { cls_token: "cls", mean_tokens: "mean" };

function parseModules(list: { type?: unknown; path?: unknown }[]): Module[] {
  if (!Array.isArray(list) || list.some((module) => typeof module?.type !== "string")) {
    throw new RlxError("format", "expected a list of modules, each with a type");
  }
  return list.map(({ type, path }) => ({ kind: String(type).replace(/.*\./, ""), path: String(path ?? "") }));
}

/** Newer files have `pooling_mode`, and older ones a `pooling_mode_*` flag for each mode. */
function poolingMode(config: PoolingConfig): string {
  if (config.pooling_mode) return [config.pooling_mode].flat().join(" and ");
  const flags = Object.keys(config).filter((key) => key.startsWith("pooling_mode_") && config[key]);
  return flags
    .map((flag) => flag.slice("pooling_mode_".length))
    .map((mode) => OLDER_NAMES[mode] ?? mode)
    .join(" and ");
}

export async function loadSentenceSettings(repository: Repository): Promise<SentenceSettings> {
  const [modules, config] = await Promise.all([
    optional(repository.json("modules.json", parseModules)),
    optional(repository.json<{ max_seq_length?: number; do_lower_case?: boolean }>("sentence_bert_config.json")),
  ]);
  const folder = modules?.find(({ kind }) => kind === "Pooling")?.path || "1_Pooling";
  const mode = (await optional(repository.json(`${folder}/config.json`, poolingMode))) || "mean";
  const other = modules?.find(({ kind }) => !["Transformer", "Pooling", "Normalize"].includes(kind));
  return {
    pooling: mode === "cls" ? "cls" : "mean",
    normalize: modules?.some(({ kind }) => kind === "Normalize") ?? true,
    unsupported: mode !== "mean" && mode !== "cls" ? `"${mode}" pooling` : other && `a ${other.kind} module`,
    maxLength: config?.max_seq_length,
    lowercase: config?.do_lower_case === true,
  };
}
