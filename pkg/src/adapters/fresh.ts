// The config of a new adapter, from the options of addAdapter.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Base, Layer } from "./base.js";
import { type Config, HIGHEST_RANK, type Selection } from "./config.js";
import { ALL_LINEAR, allLinear, endsWith, selects } from "./layout.js";
import type { AdapterOptions } from "./types.js";

/** What each architecture calls its attention's query and value. */
const QUERY_AND_VALUE = ["q_proj", "v_proj", "c_attn", "query", "value", "q_lin", "v_lin", "q", "v"];

const lastPart = (module: string) => module.slice(module.lastIndexOf(".") + 1);
const lastParts = (modules: string[]) => [...new Set(modules.map(lastPart))];

function chosenLayers(base: Base, targets: AdapterOptions["targets"]): Layer[] {
  const layers = base.layers.filter(({ name }) => !base.head.includes(name));
  if (targets === undefined) {
    const usual = layers.filter(({ module }) => QUERY_AND_VALUE.includes(lastPart(module)));
    // A ResNet has no attention.
    return usual.length > 0 ? usual : layers;
  }
  const names = targets === ALL_LINEAR ? [targets] : check.list(targets, `targets, unless it is "${ALL_LINEAR}",`);
  if (names.length === 0) throw new RlxError("argument", "targets must name at least one layer");
  return names.flatMap((target) => {
    check.text(target, "each of targets");
    const isNamed = ({ name, module }: Layer) => endsWith(module, target) || endsWith(name, target);
    const found = target === ALL_LINEAR ? allLinear(base) : layers.filter(isNamed);
    if (found.length > 0) return found;
    const known = lastParts(layers.map(({ module }) => module)).map(check.show);
    const advice = `the names of those that do end in ${known.join(", ")}`;
    throw new RlxError("argument", `the target ${check.show(target)} is no layer that takes an adapter: ${advice}`);
  });
}

/** The shortest way to name these layers, and no other module that PEFT would see. */
function selectionOf(base: Base, chosen: Layer[]): Selection {
  const modules = new Set(chosen.map(({ module }) => module));
  const all = [...base.layers.map(({ module }) => module), base.unused ?? ""];
  const isExact = (list: string[]) =>
    // A name that is a number would match a block of layers too.
    list.every((end) => isNaN(Number(end))) && all.every((name) => selects(list, name, "") === modules.has(name));
  return [lastParts([...modules]), [...modules]].find(isExact) ?? [...modules].join("|").replaceAll(".", "\\.");
}

export function freshConfig(base: Base, { rank = 8, alpha = 8, dropout = 0, targets }: AdapterOptions): Config {
  check.expect(check.whole(rank, "rank", 1) <= HIGHEST_RANK, "rank", `at most ${HIGHEST_RANK}`, rank);
  check.expect(check.amount(alpha, "alpha") > 0, "alpha", "above 0", alpha);
  check.expect(check.amount(dropout, "dropout") < 1, "dropout", "from 0 up to 1", dropout);
  const chosen = chosenLayers(base, targets);
  const saved = [...new Set(base.head.map((layer) => (layer.includes(".pooler.") ? "pooler" : layer.split(".")[0])))];
  return {
    peft_type: "LORA",
    task_type: base.task,
    base_model_name_or_path: base.hubId ?? null,
    r: rank,
    lora_alpha: alpha,
    lora_dropout: dropout,
    target_modules: selectionOf(base, chosen),
    modules_to_save: saved.length > 0 ? saved : null,
    bias: "none",
    // GPT-2's layers, whose weights are transposed.
    fan_in_fan_out: lastPart(chosen[0].module).startsWith("c_"),
    inference_mode: true,
  };
}
