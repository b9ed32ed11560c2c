// BERT's network, from tensors of token ids to hidden states.
import * as check from "../check.js";
import { core } from "../core/load.js";
import type { Plan } from "../core/plan.js";
import { checkShape, sizeOf, toTensor } from "../tensor.js";
import { Network } from "../training/network.js";
import type { LoadOptions, Tensor } from "../types.js";
import type { BertInputs } from "./bert.js";

export interface Pooling {
  mode: "mean" | "cls";
  normalize: boolean;
}

export class Encoder extends Network {
  readonly hiddenSize: number;
  readonly maxLength: number;

  constructor(config: string, options: LoadOptions) {
    const blueprint = core.Blueprint.bert(config);
    const sizes = blueprint.sizes();
    super(blueprint, options, { pretrained: true });
    [this.hiddenSize, this.maxLength] = sizes;
  }

  /** The plan for these inputs, and its four tensors. */
  prepare(given: BertInputs, pooling?: Pooling): [Plan, Tensor[]] {
    this.life.check();
    const ids = toTensor(check.record(given, "the inputs").inputIds, "inputIds", true);
    const length = ids.shape.at(-1) ?? 1;
    const or = (name: keyof BertInputs, usual: (at: number) => number) =>
      given[name] === undefined
        ? { data: ids.data.map((_, at) => usual(at)), shape: ids.shape }
        : toTensor(given[name], name, true);
    const inputs = [
      ids,
      or("attentionMask", () => 1),
      or("tokenTypeIds", () => 0),
      or("positionIds", (at) => at % length),
    ];
    const plan = this.plan(JSON.stringify(pooling ?? 0), inputs, (trace, values) => {
      const hidden = this.forward(trace, values, false);
      if (!pooling) return { y: hidden };
      const [states, mask] = trace.nodes([hidden, values[1]], "");
      return { y: trace.value(trace.handle.pool_tokens(states, mask, pooling.mode === "cls", pooling.normalize)) };
    });
    return [plan, inputs];
  }

  async run(given: BertInputs, pooling?: Pooling): Promise<Tensor> {
    const [plan, inputs] = this.prepare(given, pooling);
    return (await plan.run(inputs))[0];
  }

  async compile(batch: number, length: number): Promise<void> {
    const shape = checkShape([check.whole(batch, "batch", 1), check.whole(length, "length", 1)], "the size");
    this.prepare({ inputIds: { data: new Int32Array(sizeOf(shape)), shape } });
    await this.session.finish();
  }
}
