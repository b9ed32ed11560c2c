// onnxruntime's attention operators, in the domain com.microsoft.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { type Call, type Operator, expectShape, missing } from "../call.js";
import { range } from "../known.js";
import type { FileNode } from "../proto.js";
import { type Angles, afterPast, attend, joinHeads, rotate, rotateInput, splitHeads } from "./heads.js";

/** Refuses a node that has any of these inputs or outputs. Each is given by its position. */
function refusing(inputs: Record<number, string>, outputs: Record<number, string> = {}): Operator["refuse"] {
  const present = (names: Record<number, string>, own: string[]) =>
    Object.entries(names).find(([at]) => own[Number(at)])?.[1];
  return (node: FileNode) => {
    const [input, output] = [present(inputs, node.inputs), present(outputs, node.outputs)];
    return input ? `the input ${input}` : output && `the output ${output}`;
  };
}

/**
 * What a padding mask adds to the scores. The mask is [batch, keys] or [batch, queries, keys] with 0 for padding, or
 * each sequence's end, which the starts may follow.
 */
function paddingBias(call: Call, mask: Value | undefined, key: Value): Value | undefined {
  if (!mask) return undefined;
  const [{ g }, [batch, , keys], { shape }] = [call, key.shape, mask];
  const hiding = (isKept: Value) => g.where(isKept, 0, call.number("mask_filter_value", -10000));
  if (shape.length === 2) return hiding(mask.gt(0).unsqueeze(1).unsqueeze(1));
  if (shape.length === 3) return hiding(mask.gt(0).unsqueeze(1));
  if (shape.length !== 1 || (shape[0] !== batch && shape[0] !== 2 * batch)) {
    throw new RlxError("unsupported", `a padding mask of ${show(shape)}, for a batch of ${batch}, is not supported`);
  }
  const [ends, starts] = mask.reshape([-1, 1, 1, 1]).split(batch);
  const positions = g.arange(keys);
  return hiding(positions.lt(ends).minimum(positions.ge(starts ?? 0)));
}

interface Parts {
  /** The query, and this call's key and value, split into heads. */
  heads: Value[];
  past: (Value | undefined)[];
  padding?: Value;
  bias?: Value;
}

/** The result with its heads joined, and then all the keys and all the values. */
function attendWithPast(call: Call, { heads: [query, ...own], past, padding, bias }: Parts): Value[] {
  const [key, value] = own.map((part, at) => afterPast(call, past[at], part));
  const biases = [paddingBias(call, padding, key), bias];
  const ahead = call.number("unidirectional", 0) ? 0 : Infinity;
  return [joinHeads(attend(call, { query, key, value, biases, start: past[0]?.shape[2], ahead })), key, value];
}

/** It includes the projection to queries, keys and values. */
function attention(call: Call): Value[] {
  const [product, bias] = [call.value(0).matmul(call.value(1)), call.optional(2)];
  const sizes = call.list("qkv_hidden_sizes") ?? range(3).fill(product.shape.at(-1)! / 3);
  expectShape(
    sizes.length === 3 && sizes.every(Number.isInteger),
    `the weights ${show(call.value(1).shape)} must split into those of the query, the key and the value`,
  );
  const projected = (bias ? product.add(bias) : product).split(sizes, -1);
  const [result, key, value] = attendWithPast(call, {
    heads: projected.map((part) => splitHeads(part, call.number("num_heads"))),
    past:
      call
        .optional(4)
        ?.split(1)
        .map((part) => part.squeeze(0)) ?? [],
    padding: call.optional(3),
    bias: call.optional(5),
  });
  return call.step.outputs[1] ? [result, call.g.stack([key, value])] : [result];
}

/** The query, the key and the value. A packed input is [batch, length, heads, parts, width]. */
function unpacked(call: Call): Value[] {
  const parts = range(3).flatMap((at) => {
    const x = call.optional(at);
    if (x?.shape.length !== 5) return x ?? [];
    return x.split(1, 3).map((part) => part.flatten(2));
  });
  expectShape(parts.length === 3, "there must be a query, a key and a value, apart or packed");
  return parts;
}

function multiHeadAttention(call: Call): Value[] {
  const [parts, count] = [unpacked(call), call.number("num_heads")];
  // A key and a value that come split into heads have had their biases added.
  const isSplit = (part: Value) => part.shape.length === 4;
  const widths = parts.map((part) => part.shape.at(-1)! * (isSplit(part) ? count : 1));
  const biases = call.optional(3)?.split(widths);
  return attendWithPast(call, {
    heads: parts.map((part, at) => (isSplit(part) ? part : splitHeads(biases ? part.add(biases[at]) : part, count))),
    past: [call.optional(6), call.optional(7)],
    padding: call.optional(4),
    bias: call.optional(5),
  });
}

/** Each sequence's part of a cache up to its `start`, then its new entries, and then zeros up to `capacity`. */
function appended({ g }: Call, past: Value | undefined, added: Value, start: Value, capacity: number): Value {
  const [[batch, heads, length, width], held] = [added.shape, past?.shape[2] ?? 0];
  const all = g.concat([...(past ? [past] : []), added, g.full([batch, heads, 1, width], 0)], 2);
  const [positions, first] = [g.arange(capacity), start.reshape([batch, 1, 1])];
  const sources = g.where(positions.lt(first), positions, positions.sub(first).minimum(length).add(held));
  const offsets = g.arange(batch * heads).mul(all.shape[2]);
  return all.flatten(0, 2).take(offsets.reshape([batch, heads, 1]).add(sources));
}

function groupQueryAttention(call: Call): Value[] {
  const [{ g }, heads, shared] = [call, call.number("num_heads"), call.number("kv_num_heads")];
  const [newQuery, newKey, newValue] = call.inputs[1]
    ? [heads, shared, shared].map((count, at) => splitHeads(call.optional(at) ?? missing("value"), count))
    : splitHeads(call.value(0), heads + 2 * shared).split([heads, shared, shared], 1);
  const [batch, , length] = newQuery.shape;
  const [total] = call.integers(6) ?? missing("total_sequence_length");
  const ends = (call.optional(5) ?? missing("seqlens_k")).reshape([batch, 1, 1, 1]).add(1);
  // A first prompt starts at 0, and may be padded on the right.
  const start = total === length ? g.full(ends.shape, 0, "i32") : ends.sub(length);

  const turned = (x: Value) => {
    if (!call.number("do_rotary", 0)) return x;
    const [ids, counted] = [call.optional(9), start.reshape([batch, 1]).add(g.arange(length))];
    // Of a first prompt's ids, only the first is read.
    const positions = ids && total === length ? counted.add(ids.flatten().slice(0, 0, 1)) : (ids ?? counted);
    const angles = ["cos_cache", "sin_cache"].map((name, at) =>
      (call.optional(7 + at) ?? missing(name)).take(positions),
    );
    return rotate(call, x, angles as Angles, call.number("rotary_interleaved", 0) === 1);
  };
  const capacity = Math.max(total, call.inputs[3]?.shape[2] ?? 0);
  const caches = [turned(newKey), newValue].map((part, at) =>
    appended(call, call.optional(3 + at), part, start, capacity),
  );
  const [key, value] = caches.map((cache) => cache.slice(2, 0, total));
  const window = call.number("local_window_size", -1);
  const result = attend(call, {
    query: turned(newQuery),
    key,
    value,
    biases: [call.optional(10)?.slice(-1, 0, total)],
    masks: [g.arange(total).lt(ends)],
    start: total === length ? 0 : start,
    // The window counts the query's own position.
    behind: window > 0 ? window - 1 : Infinity,
    ahead: 0,
  });
  return [joinHeads(result), ...caches];
}

function rotaryEmbedding(call: Call): Value {
  const [ids, length] = [call.value(1), call.shape.at(-2) ?? 0];
  // A single id is the position of the first token.
  const positions = ids.shape.length < 2 ? ids.reshape([1, 1]).add(call.g.arange(length)) : ids;
  return rotateInput(call, [call.value(2).take(positions), call.value(3).take(positions)]);
}

const SHARED = {
  num_heads: "int",
  scale: "float",
  mask_filter_value: "float",
  unidirectional: [0, 1],
} satisfies Operator["attributes"];

export const FUSED_ATTENTION: Record<string, Operator> = {
  "com.microsoft.Attention": {
    inputs: [2, 7],
    outputs: 2,
    attributes: { ...SHARED, qkv_hidden_sizes: "ints", do_rotary: [0], past_present_share_buffer: [0] },
    required: ["num_heads"],
    refuse: refusing({ 6: "past_sequence_length" }),
    build: attention,
  },
  "com.microsoft.MultiHeadAttention": {
    inputs: [1, 10],
    outputs: 4,
    attributes: SHARED,
    required: ["num_heads"],
    refuse: refusing({ 8: "past_sequence_length", 9: "cache_indirection" }, { 3: "qk" }),
    build: multiHeadAttention,
  },
  "com.microsoft.GroupQueryAttention": {
    inputs: [1, 17],
    outputs: 4,
    attributes: {
      num_heads: "int",
      kv_num_heads: "int",
      scale: "float",
      softcap: "float",
      local_window_size: "int",
      do_rotary: [0, 1],
      rotary_interleaved: [0, 1],
      causal: [1],
      smooth_softmax: [-1, 0],
      qk_output: [0],
    },
    required: ["num_heads", "kv_num_heads"],
    known: [6],
    refuse: refusing(
      { 11: "head_sink", 12: "k_scale", 13: "v_scale", 14: "q_norm_weight", 15: "k_norm_weight", 16: "query_seqlens" },
      { 3: "output_qk" },
    ),
    build: groupQueryAttention,
  },
  "com.microsoft.RotaryEmbedding": {
    inputs: [4, 4],
    attributes: {
      interleaved: [0, 1],
      num_heads: "int",
      rotary_embedding_dim: "int",
      is_packed_batching: [0],
      scale: [1],
    },
    build: rotaryEmbedding,
  },
};
