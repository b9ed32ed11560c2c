// What the attention operators share: laying out heads, hiding keys, and turning by position.
import { show } from "../../check.js";
import type { Value } from "../../graph/value.js";
import { type Call, expectShape } from "../call.js";

/** From [batch, length, heads × width] to [batch, heads, length, width]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch, length, features] = x.shape;
  const fits = x.shape.length === 3 && heads > 0 && features % heads === 0;
  expectShape(fits, `${show(x.shape)} must be [batch, length, features], with features for ${heads} heads`);
  return x.reshape([batch, length, heads, features / heads]).transpose(1, 2);
}

export const joinHeads = (x: Value): Value => x.transpose(1, 2).flatten(2);

/** `x` after what a cache holds, if there is one. */
export const afterPast = ({ g }: Call, past: Value | undefined, x: Value): Value => (past ? g.concat([past, x], 2) : x);

export interface Attending {
  /** Each is [batch, heads, length, width]. The key and the value may have fewer heads. */
  query: Value;
  key: Value;
  value: Value;
  /** Each is added to the scores. */
  biases?: (Value | undefined)[];
  /** Each hides the keys where it is 0. */
  masks?: (Value | undefined)[];
  /** The position of the first query among the keys: one number, or [batch, 1, 1, 1]. Default 0. */
  start?: number | Value;
  /** How many keys before its own position a query sees, and how many after it. Default all. */
  behind?: number;
  ahead?: number;
}

const given = (values: (Value | undefined)[] = []) => values.filter((value) => value !== undefined);

/** All that limits or shifts the scores, as the one mask that `Value.attention` takes. */
function maskOf({ g }: Call, attending: Attending): Value | undefined {
  const { query, key, start = 0, behind = Infinity, ahead = Infinity } = attending;
  const [masks, biases] = [given(attending.masks), given(attending.biases)];
  const [queries, keys] = [query.shape[2], key.shape[2]];
  const distances = () => g.arange(keys).sub(g.arange(queries).unsqueeze(1).add(start));
  if (behind < Infinity) masks.push(distances().ge(-behind));
  if (ahead < Infinity) masks.push(distances().le(ahead));
  const visible = masks.length > 0 ? masks.map((mask) => mask.ne(0)).reduce((a, b) => a.minimum(b)) : undefined;
  if (biases.length === 0) return visible;
  const bias = biases.map((part) => part.cast("f32")).reduce((a, b) => a.add(b));
  return visible ? g.where(visible, bias, -Infinity) : bias;
}

/** To onnxruntime, a scale of 0 means the default. */
const scaleOf = (call: Call, query: Value) => call.number("scale", 0) || 1 / Math.sqrt(query.shape[3]);

/** Repeats each head for the group of the query's heads that it serves. */
function forEachHead(x: Value, query: Value): Value {
  const [[batch, own, length, width], heads] = [x.shape, query.shape[1]];
  expectShape(heads % own === 0, `the query's ${heads} heads do not split among ${own}`);
  const repeated = x.unsqueeze(2).expand([batch, own, heads / own, length, width]);
  return repeated.flatten(1, 2);
}

/** The result, and the scores at each stage: the product, then capped, then masked, then as probabilities. */
export function attendInStages(call: Call, attending: Attending): { result: Value; stages: Value[] } {
  const [{ g }, { query, key, value }, cap] = [call, attending, call.number("softcap", 0)];
  const product = query.matmul(forEachHead(key, query).transpose(2, 3)).mul(scaleOf(call, query));
  const capped = cap > 0 ? product.div(cap).tanh().mul(cap) : product;
  const mask = maskOf(call, attending) ?? g.full([], 0);
  const bias = (mask.dtype === "i32" ? g.where(mask, 0, -Infinity) : mask).expand(product.shape);
  const masked = capped.add(bias);
  // A query whose keys are all hidden gives zeros.
  const seesAny = bias.max(-1, true).gt(-Infinity);
  const probabilities = g.where(seesAny, g.where(seesAny, masked, 0).softmax(), 0);
  return { result: probabilities.matmul(forEachHead(value, query)), stages: [product, capped, masked, probabilities] };
}

/** Obeys the node's attributes `scale` and `softcap`. Without a cap, its memory is linear in the length. */
export function attend(call: Call, attending: Attending): Value {
  if (call.number("softcap", 0) > 0) return attendInStages(call, attending).result;
  const { query, key, value, start = 0, ahead } = attending;
  const causal = start === 0 && ahead === 0;
  const mask = maskOf(call, causal ? { ...attending, ahead: Infinity } : attending);
  return query.attention(key, value, { mask, causal, scale: scaleOf(call, query) });
}

/** The cosines and sines of the angles, each [batch, length, pairs]. */
export type Angles = [cos: Value, sin: Value];

/**
 * Turns the first pairs of features of `x`, [batch, heads, length, width]. A pair is two neighbours if `interleaved`,
 * and otherwise one feature from each half of those that turn.
 */
export function rotate({ g }: Call, x: Value, angles: Angles, interleaved: boolean): Value {
  const [cos, sin] = angles.map((part) => part.unsqueeze(1));
  const [pairs, width] = [cos.shape[3], x.shape[3]];
  const fits = cos.shape.length === 4 && 2 * pairs <= width;
  expectShape(fits, `the cosines ${show(angles[0].shape)} do not suit heads of width ${width}`);
  const [first, second] = interleaved
    ? [x.slice(3, 0, 2 * pairs, 2), x.slice(3, 1, 2 * pairs, 2)]
    : [x.slice(3, 0, pairs), x.slice(3, pairs, 2 * pairs)];
  const halves = [first.mul(cos).sub(second.mul(sin)), first.mul(sin).add(second.mul(cos))];
  const turned = interleaved ? g.stack(halves, 4).flatten(3) : g.concat(halves, 3);
  return 2 * pairs < width ? g.concat([turned, x.slice(3, 2 * pairs)], 3) : turned;
}

/** For both RotaryEmbedding operators, whose first input is [batch, heads, length, width], or has its heads joined. */
export function rotateInput(call: Call, angles: Angles): Value {
  const [x, features] = [call.value(0), call.number("rotary_embedding_dim", 0)];
  const interleaved = call.number("interleaved", 0) === 1;
  const pairs = features / 2 || angles[0].shape.at(-1)!;
  const used = angles.map((part) => part.slice(-1, 0, pairs)) as Angles;
  expectShape(used[0].shape.at(-1) === pairs, `the cosines ${show(angles[0].shape)} are too few for ${pairs} pairs`);
  if (x.shape.length === 4) return rotate(call, x, used, interleaved);
  const heads = call.number("num_heads", 0) || x.shape.at(-1)! / (2 * pairs);
  return joinHeads(rotate(call, splitHeads(x, heads), used, interleaved));
}
