// The modules of sentence-transformers. They follow src/models/sentence.rs.
import type { Value } from "../../graph/value.js";
import type { Layers } from "../../model/layers.js";
import { type PoolingMode, type Sentence, activate } from "./description.js";

const LOWEST = -3.4028234663852886e38;

export interface Pooled {
  hidden: Value;
  mask: Value;
  /** It takes the place of the files' poolings. */
  pooling?: PoolingMode;
  /** Without it, a last Normalize is left out. */
  mayNormalize: boolean;
}

/** [batch, width], from the tokens at which `kept`, [batch, length, 1], is 1 and not 0. */
function pooled({ g }: Layers, mode: PoolingMode, hidden: Value, kept: Value): Value {
  if (mode === "max") return g.where(kept, hidden, LOWEST).max(1);
  const positions = g.arange(kept.shape[1]).unsqueeze(1);
  const atGreatest = (x: Value) => positions.eq(x.argmax(1, true)).cast("f32");
  let weights = kept;
  if (mode === "cls") weights = atGreatest(kept);
  if (mode === "lasttoken") weights = atGreatest(kept.mul(positions));
  if (mode === "weightedmean") weights = kept.mul(positions.add(1));
  const total = weights.sum(1).maximum(1e-9);
  const sum = hidden.mul(weights).sum(1);
  return sum.div(mode === "mean_sqrt_len_tokens" ? total.sqrt() : total);
}

export function sentence(nn: Layers, { poolings, steps }: Sentence, how: Pooled): Value {
  const { hidden, mask, pooling, mayNormalize } = how;
  const kept = mask.ne(0).cast("f32").unsqueeze(2);
  const modes = pooling || poolings.length === 0 ? [pooling ?? "mean"] : poolings;
  const parts = modes.map((mode) => pooled(nn, mode, hidden, kept));
  return steps.reduce(
    (x, step, at) => {
      if (step === "normalize") return mayNormalize || at < steps.length - 1 ? x.normalize(1) : x;
      return activate(step.activation, nn.linear(step.name, x, step.width, { bias: step.bias }));
    },
    nn.g.concat(parts, 1),
  );
}
