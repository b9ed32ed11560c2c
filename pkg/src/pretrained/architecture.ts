// What the core makes of a config.json.
import type { Attached } from "../adapters/base.js";
import * as check from "../check.js";
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import type { PretrainedHandle, Task, TraceHandle } from "../generated/relaxed.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Repository } from "../hub/repository.js";
import { checkShape } from "../tensor.js";
import type { Named } from "../types.js";
import { addArchitectures } from "./code.js";

/** The parts of config.json that are looked at here. */
export interface Config {
  model_type?: string;
  /** transformers' classes, and timm's name. */
  architectures?: string[];
  architecture?: string;
  id2label?: Named<string>;
  label_names?: string[];
  problem_type?: string;
  tokenizer_class?: string;
  [setting: string]: unknown;
}

/** See `Parts` in src/models/pretrained.rs. */
export interface Outline {
  class: string;
  layer: string;
  unused: string;
  /** The names of the head's layers. */
  head: string[];
  labels: number;
  width: number;
  longest: number;
  /** How many inputs it takes, and the shape of one example of each. */
  inputs: number;
  example: number[];
}

/** A head in place of the one that the files hold. */
export interface Wanted {
  task: Task;
  /** Their names, or only how many. */
  labels: string[] | number;
}

/** In the core's order. */
const TASKS: Task[] = ["hidden", "features", "whole", "tokens"];
const MOST_LABELS = 1_000_000;

export function checkLabels(labels: string[]): string[] {
  const list = check.list(labels, "labels").map((label) => check.text(label, "each of labels"));
  if (list.length === 0) throw new RlxError("argument", "labels must have at least one label");
  const seen = new Set<string>();
  const repeated = list.find((label) => seen.has(label) || !seen.add(label));
  if (repeated !== undefined) throw new RlxError("argument", `labels has ${check.show(repeated)} twice`);
  return list;
}

export class Architecture {
  readonly handle: PretrainedHandle;
  readonly outline: Outline;
  readonly task: Task;
  readonly hasHead: boolean;
  readonly hasNewHead: boolean;
  #adapter?: Attached;
  readonly #names?: string[];

  constructor(
    readonly config: Config,
    json: string,
    wanted?: Wanted,
  ) {
    const labels = wanted?.labels ?? 0;
    const count = typeof labels === "number" ? labels : labels.length;
    checkShape([count], "the labels");
    this.handle = new core.PretrainedHandle(json, wanted?.task, count);
    const outline: Outline & { task: number } = JSON.parse(this.handle.outline());
    this.outline = outline;
    this.task = TASKS[outline.task];
    this.hasHead = this.task === "whole" || this.task === "tokens";
    this.hasNewHead = this.hasHead && wanted !== undefined;
    this.#names = typeof labels === "number" ? undefined : labels;
  }

  /** The one in use. Once that has been disposed, none is. */
  get adapter(): Attached | undefined {
    return this.#adapter?.store.life.disposed ? undefined : this.#adapter;
  }

  set adapter(adapter: Attached | undefined) {
    this.#adapter = adapter;
  }

  /** What messages call it. */
  get name(): string {
    return String(this.config.model_type ?? this.config.architecture ?? "bert");
  }

  /** In the order of the logits. transformers' names stand in for those that the files lack. */
  labels(): string[] {
    const { id2label, label_names } = this.hasNewHead ? ({} as Config) : this.config;
    const length = this.outline.labels;
    if (length > MOST_LABELS) throw new RlxError("limit", `${length} labels are past the limit of ${MOST_LABELS}`);
    const keys = Object.keys(id2label ?? {});
    if (this.hasHead && keys.some((key, at) => key !== String(at))) {
      throw new RlxError("format", "config.json: id2label must number its labels from 0, with no gap");
    }
    const nameOf = (at: number) => this.#names?.[at] ?? id2label?.[at] ?? label_names?.[at] ?? `LABEL_${at}`;
    return Array.from({ length }, (_, at) => String(nameOf(at)));
  }

  /** By default, the model's own output. */
  output(trace: Trace, inputs: Named<Value>, task = this.task): Value {
    const { adapter, handle } = this;
    const output = adapter
      ? trace.calling(adapter.store, false, (own) => this.adapted({ base: trace, own, adapter }, inputs, task))
      : this.#output(trace, trace.handle, inputs, task);
    trace.recorder?.native(trace, output, { handle, inputs: Object.values(inputs), task, adapter });
    return output;
  }

  /** The same with a given adapter. `base` is the trace with the model's weights, and `own` that with the adapter's. */
  adapted(
    how: { base: Trace; own: Trace; adapter: Attached; recompute?: boolean },
    inputs: Named<Value>,
    task = this.task,
  ): Value {
    const layers = how.adapter.handle.over(how.base.handle, how.own.handle, how.recompute);
    try {
      return this.#output(how.base, layers, inputs, task);
    } finally {
      layers.free();
    }
  }

  #output(trace: Trace, layers: TraceHandle, inputs: Named<Value>, task: Task): Value {
    return trace.value(this.handle.output(layers, trace.nodes(Object.values(inputs), "the inputs"), task));
  }

  /** Fails for a method that finds layers by their names, if the model has none. */
  checkLayersKnown(_method: string): void {}

  /** The error for a method that this head cannot serve. */
  refusal(method: string, needed: string): RlxError {
    const { labels } = this.outline;
    const stated = check.show(this.config.architectures?.[0] ?? this.name);
    const head = this.hasHead
      ? `its head gives ${labels} score${labels === 1 ? "" : "s"} for each ${this.task === "tokens" ? "token" : "example"}`
      : `it has no such head, being a ${stated}; the option labels gives it one to train`;
    return new RlxError("unsupported", `${method} needs a head ${needed}, but ${head}`);
  }
}

/**
 * Reads config.json, and hands `use` the result. `accept` may refuse it. The core's handle is freed if anything fails,
 * since the caller never gets hold of it.
 */
export async function withArchitecture<T>(
  repository: Repository,
  { wanted, accept }: { wanted?: Wanted; accept(architecture: Architecture): void },
  use: (architecture: Architecture, onFailure: Set<{ dispose(): void }>) => Promise<T>,
): Promise<T> {
  const onFailure = new Set<{ dispose(): void }>();
  // Read while the file is being checked, so that a config which cannot be used is not cached.
  const read = (config: Config, json: string) => {
    const architecture = new Architecture(config, json, wanted);
    onFailure.add({ dispose: () => architecture.handle.free() });
    accept(architecture);
    return architecture;
  };
  await addArchitectures();
  try {
    return await use(await repository.json("config.json", read), onFailure);
  } catch (error) {
    for (const made of onFailure) made.dispose();
    throw error;
  }
}
