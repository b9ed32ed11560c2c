// PEFT's adapter_config.json: which of its settings are obeyed, and the refusal of the rest.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Named } from "../types.js";

/** A list matches whole names or their ends, and a string is a regular expression for a whole name. */
export type Selection = string | string[];

export interface Config {
  peft_type?: string;
  task_type?: string | null;
  r?: number;
  lora_alpha?: number;
  lora_dropout?: number;
  use_rslora?: boolean;
  rank_pattern?: Named<number> | null;
  alpha_pattern?: Named<number> | null;
  target_modules?: Selection | null;
  exclude_modules?: Selection | null;
  layers_to_transform?: number | number[] | null;
  layers_pattern?: string | string[] | null;
  modules_to_save?: string[] | null;
  [setting: string]: unknown;
}

export const HIGHEST_RANK = 1024;

const isNumber = (value: unknown) => Number.isFinite(value);
const isText = (value: unknown) => typeof value === "string";
const isRank = (value: unknown) => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= HIGHEST_RANK;
type Test = (value: unknown) => boolean;
const listOf = (test: Test) => (value: unknown) => Array.isArray(value) && value.every(test);
const someOf = (test: Test) => (value: unknown) => test(value) || listOf(test)(value);
const recordOf = (test: Test) => (value: unknown) => typeof value === "object" && Object.values(value!).every(test);

/** Each with what it must be, unless it is null. */
const OBEYED: Named<[Test, string]> = {
  r: [isRank, `a whole number from 1 to ${HIGHEST_RANK}`],
  lora_alpha: [isNumber, "a number"],
  lora_dropout: [(value) => isNumber(value) && Number(value) >= 0 && Number(value) < 1, "from 0 up to 1"],
  use_rslora: [(value) => typeof value === "boolean", "true or false"],
  rank_pattern: [recordOf(isRank), `ranks from 1 to ${HIGHEST_RANK}, by name`],
  alpha_pattern: [recordOf(isNumber), "numbers, by name"],
  target_modules: [someOf(isText), "a list of names or a pattern"],
  exclude_modules: [someOf(isText), "a list of names or a pattern"],
  layers_to_transform: [someOf(Number.isInteger), "a whole number or a list of those"],
  layers_pattern: [someOf(isText), "a name or a list of names"],
  modules_to_save: [listOf(isText), "a list of names"],
  task_type: [isText, "a string"],
};

/** They describe the file, or how its weights began, or count only beside a setting that is refused. */
const HARMLESS =
  "peft_type peft_version auto_mapping base_model_name_or_path revision inference_mode fan_in_fan_out " +
  "megatron_core qalora_group_size eva_config runtime_config ensure_weight_tying enable_lora merge_weights unsloth_fixed";

/** The other ways to begin subtract from the base's weights, so the adapter is for another base. */
const PLAIN_STARTS = [true, false, "gaussian", "orthogonal", "eva"];

function isOff(setting: string, value: unknown): boolean {
  if (setting === "init_lora_weights") return PLAIN_STARTS.includes(value as string);
  if (setting === "bias") return value === "none";
  return value === false || (typeof value === "object" && Object.keys(value!).length === 0);
}

/** Without its null settings. */
export function checkConfig(given: Config): Config {
  if (given.peft_type !== "LORA") {
    const type = check.show(given.peft_type);
    throw new RlxError(given.peft_type ? "unsupported" : "format", `peft_type must be "LORA", not ${type}`);
  }
  const settings = Object.entries(given).filter(([, value]) => value !== null);
  for (const [setting, value] of settings) {
    if (Object.hasOwn(OBEYED, setting)) {
      const [test, expected] = OBEYED[setting];
      if (!test(value)) throw new RlxError("format", `${setting} must be ${expected}, not ${check.show(value)}`);
    } else if (!HARMLESS.split(" ").includes(setting) && !isOff(setting, value)) {
      throw new RlxError("unsupported", `the setting ${setting} is not supported, and here it is ${check.show(value)}`);
    }
  }
  return Object.fromEntries(settings);
}
