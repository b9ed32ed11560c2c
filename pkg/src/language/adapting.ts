// A language model as the base of adapters.
import { type Attached, type Base, layersOf } from "../adapters/base.js";
import type { AdapterTrainOptions } from "../adapters/types.js";
import { RlxError } from "../errors.js";
import type { LanguageHandle, TraceHandle } from "../generated/relaxed.js";
import { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Design } from "../model/design.js";
import { Network } from "../model/network.js";
import { Signature } from "../model/signature.js";
import { isNamed } from "../some.js";
import type { TrainOptions } from "../training/options.js";
import { Trainer } from "../training/trainer.js";
import type { Engine } from "./engine.js";

/** The model's own layers, as adapted by the weights of the current trace. */
function adapted<T>(model: LanguageHandle, adapter: Attached, recompute: unknown, build: (layers: TraceHandle) => T) {
  const own = Trace.current("trainer").handle;
  const base = model.called_from(own);
  const layers = adapter.handle.over(base, own, recompute as boolean | undefined);
  try {
    return build(layers);
  } finally {
    base.free();
    layers.free();
  }
}

/** The design gives the last block's results. The head is the loss's, which never has all the logits at once. */
function trainerOf(model: LanguageHandle, adapter: Attached, { recompute, ...options }: AdapterTrainOptions): Trainer {
  for (const name of ["loss", "classWeights", "labelSmoothing"] as const) {
    if (options[name] === undefined) continue;
    throw new RlxError("argument", `a language model's adapter takes no ${name}: it learns each next token`);
  }
  const tallies = new WeakMap<Value, Value>();
  const design: Design = {
    signature: Signature.bare(["length"], "i32"),
    forward: (trace, { x }) =>
      trace.value(adapted(model, adapter, recompute, (layers) => model.body(layers, trace.node(x, "x")))),
    keepsExamplesApart: true,
    tally: (loss) => tallies.get(loss)!,
  };
  const loss: TrainOptions["loss"] = (hidden, labels) => {
    if (labels === undefined || isNamed(labels)) {
      throw new RlxError("argument", "y must be the labels: the ids again, with -100 for each that is not learnt");
    }
    const trace = Trace.current("trainer");
    const nodes = [trace.node(hidden, "the results"), trace.node(labels, "y")] as const;
    const results = adapted(model, adapter, recompute, (layers) => model.loss(layers, ...nodes));
    const [mean, tally] = Array.from(results, (node) => trace.value(node));
    tallies.set(mean, tally);
    return mean;
  };
  return new Trainer(new Network(adapter.store, design, Infinity), { ...options, loss });
}

export function baseOf({ life, backend, handle }: Engine, seed: number, hubId?: string): Base {
  return {
    life,
    backend,
    seed,
    hubId,
    task: "CAUSAL_LM",
    layers: layersOf(handle.adaptable()).filter(({ name }) => name !== "lm_head"),
    head: [],
    weights: [],
    trainer: (adapter, options) => trainerOf(handle, adapter, options),
  };
}
