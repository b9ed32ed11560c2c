// Attention, spelled out in the steps that Rlx's importer and other runtimes recognise and fuse again.
import { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import { weightIn } from "./layers.js";
import type { Compositions } from "./table.js";

/** Each of a key's or a value's heads, repeated for the query's heads that it serves. */
function withHeadsOf(g: Graph, query: Value, x: Value): Value {
  const [heads, own] = [query, x].map(({ shape }) => shape.at(-3) ?? 1);
  if (own === 1 || own >= heads) return x;
  const data = Int32Array.from({ length: heads }, (_, head) => Math.floor((head * own) / heads));
  return x.take(g.constant({ data, shape: [heads] }), -3);
}

/** What is added to the scores, which is -Infinity for a hidden key. */
function biasOf(g: Graph, scores: Value, mask: Value | undefined, causal: boolean): Value | undefined {
  const bias = mask?.dtype === "i32" ? g.where(mask, g.constant(0), -Infinity) : mask;
  if (!causal) return bias;
  const [queries, keys] = scores.shape.slice(-2).map((length) => g.arange(length));
  return g.where(keys.le(queries.unsqueeze(1)), bias ?? g.constant(0), -Infinity);
}

/** With no care for a query whose keys are all hidden. Gives the result, and what was added to the scores. */
export function attend(
  g: Graph,
  [query, key, value]: Value[],
  options: { mask?: Value; causal?: boolean; scale?: number; dropout?: number },
): { result: Value; bias?: Value } {
  const { mask, causal = false, scale = Math.max(query.shape.at(-1)!, 1) ** -0.5, dropout = 0 } = options;
  const scores = query
    .cast("f32")
    .matmul(withHeadsOf(g, query, key).transpose(-1, -2))
    .mul(scale);
  const bias = biasOf(g, scores, mask, causal);
  let weights = (bias ? scores.add(bias) : scores).softmax(-1);
  if (dropout > 0) weights = weights.mul(g.where(g.uniform(weights.shape).lt(dropout), 0, 1 / (1 - dropout)));
  return { result: weights.matmul(withHeadsOf(g, query, value)), bias };
}

/** [batch, length, width] as [batch, heads, length, head width]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch, length, width] = x.shape;
  return x.reshape([batch, length, heads, width / heads]).transpose(1, 2);
}

export const joinHeads = (x: Value): Value => x.transpose(1, 2).flatten(2);

export const ATTENTION: Compositions = {
  attentionWith(trace, [query, key, value, mask], options) {
    const g = new Graph(trace);
    const { result, bias } = attend(g, [query, key, value], { ...options, mask });
    // A query whose keys are all hidden gives zeros.
    return mask ? g.where(bias!.max(-1, true).eq(-Infinity), 0, result) : result;
  },

  nn_multiheadAttention(trace, [x, memory = x, mask], { name, heads, causal }) {
    const width = x.shape[2];
    const weight = (part: string) => weightIn(trace, `${name}.${part}`);
    const matrices =
      memory.shape[2] === width
        ? weight("in_proj_weight").split(width)
        : ["q", "k", "v"].map((part) => weight(`${part}_proj_weight`));
    const biases = weight("in_proj_bias").split(width);
    const [query, key, value] = [x, memory, memory].map((from, at) =>
      splitHeads(from.matmul(matrices[at].transpose(0, 1)).add(biases[at]), heads),
    );
    const attended = query.attention(key, value, { mask: mask?.ne(0).unsqueeze(1).unsqueeze(1), causal });
    return joinHeads(attended).matmul(weight("out_proj.weight").transpose(0, 1)).add(weight("out_proj.bias"));
  },
};
