// Which layers of a model a config adapts, and how, by PEFT's rules.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Weight } from "../graph/weights.js";
import type { Named } from "../types.js";
import type { Base, Layer } from "./base.js";
import type { Config, Selection } from "./config.js";

/** See `Pair` in src/nn/lora.rs. */
export interface Pair {
  layer: string;
  module: string;
  shape: number[];
  rank: number;
  scale: number;
}

export interface Layout {
  pairs: Pair[];
  /** The model's weights that the adapter has its own copies of. */
  copies: Weight[];
  dropout: number;
}

export const ALL_LINEAR = "all-linear";
/** PEFT saves these with a classifier's adapter, whether or not its config says so. */
const HEADS = ["classifier", "score"];

/** PEFT has no task for pictures, so people borrow these. */
const IMAGE_TASKS = ["SEQ_CLS", "FEATURE_EXTRACTION"];

/** From Python's syntax, which differs in a group's name and in the ends of the text. */
function pattern(source: string, setting: string): RegExp {
  try {
    return new RegExp(source.replaceAll("(?P<", "(?<").replaceAll("\\A", "^").replaceAll("\\Z", "$"));
  } catch (cause) {
    throw new RlxError("unsupported", `${setting} has a pattern that cannot be read here`, { cause });
  }
}

export const endsWith = (module: string, end: string): boolean => `.${module}`.endsWith(`.${end}`);

export function selects(selection: Selection, module: string, setting: string): boolean {
  if (typeof selection === "string") return pattern(`^(?:${selection})$`, setting).test(module);
  return selection.some((end) => endsWith(module, end));
}

/** Whether a layer or a weight is inside one of these modules. */
const isInside = (name: string, modules: string[]) => modules.some((module) => `${name}.`.includes(`${module}.`));

export const allLinear = ({ layers, head }: Base): Layer[] =>
  layers.filter(({ name, shape }) => shape.length === 2 && !head.includes(name));

function isInChosenBlock({ layers_to_transform: chosen, layers_pattern: lists }: Config, module: string): boolean {
  const blocks = [chosen ?? []].flat();
  if (blocks.length === 0) return true;
  const before = lists?.length ? [lists].flat().map((list) => `(?:^|\\.)${list}`) : ["\\.[^.]*"];
  const found = before.map((list) => pattern(`${list}\\.(?<block>\\d+)\\.`, "layers_pattern").exec(module));
  return blocks.includes(Number(found.find(Boolean)?.groups!.block));
}

function isTarget(base: Base, config: Config, layer: Layer): boolean {
  const { target_modules: targets, exclude_modules: excluded } = config;
  if (!targets) throw new RlxError("format", "target_modules is missing");
  if (excluded && selects(excluded, layer.module, "exclude_modules")) return false;
  if (targets === ALL_LINEAR) return allLinear(base).includes(layer);
  if (!selects(targets, layer.module, "target_modules")) return false;
  return typeof targets === "string" || targets.includes(layer.module) || isInChosenBlock(config, layer.module);
}

function numberFor(module: string, numbers: Named<number> | null | undefined, setting: string): number | undefined {
  return Object.entries(numbers ?? {}).find(([end]) => pattern(`(?:^|\\.)(?:${end})$`, setting).test(module))?.[1];
}

export function layoutOf(base: Base, config: Config): Layout {
  const { task_type: task, r = 8, lora_alpha: alpha = 8, lora_dropout: dropout = 0, use_rslora: isStable } = config;
  if (task && task !== base.task && !(base.task === null && IMAGE_TASKS.includes(task))) {
    const ours = base.task ? check.show(base.task) : "none";
    throw new RlxError(
      "format",
      `the adapter is for another model: its task_type is ${check.show(task)}, and this one's ${ours}`,
    );
  }
  const saved = [...(config.modules_to_save ?? []), ...(task?.endsWith("_CLS") ? HEADS : [])];
  if (saved.length > 0 && base.weights.length === 0) {
    throw new RlxError(
      "unsupported",
      `modules_to_save is not supported for this model: it has ${check.show(saved[0])}`,
    );
  }
  const targets = base.layers.filter((layer) => isTarget(base, config, layer) && !isInside(layer.module, saved));
  if (targets.length === 0) {
    const first = check.show([config.target_modules].flat()[0]);
    const fault = `target_modules, which starts with ${first}, names no layer here that takes an adapter`;
    throw new RlxError("format", `the adapter is for another model: ${fault}`);
  }
  const pairs = targets.map(({ name, module, shape }) => {
    const rank = numberFor(module, config.rank_pattern, "rank_pattern") ?? r;
    const scale = (numberFor(module, config.alpha_pattern, "alpha_pattern") ?? alpha) / rank ** (isStable ? 0.5 : 1);
    return { layer: name, module, shape, rank, scale };
  });
  const copies = base.weights.filter(({ name }) => isInside(name, saved));
  const statistic = copies.find(({ kind }) => kind !== "weight");
  if (statistic)
    throw new RlxError("unsupported", `modules_to_save cannot replace a batch norm, as of "${statistic.name}"`);
  return { pairs, copies: copies, dropout };
}
