// ONNX's own Attention and RotaryEmbedding. ../attention.ts recognises an attention that is spelled out.
import { show } from "../../check.js";
import { RlxError } from "../../errors.js";
import type { Value } from "../../graph/value.js";
import { type Call, type Operator, expectShape } from "../call.js";
import {
  type Angles,
  type Attending,
  afterPast,
  attend,
  attendInStages,
  joinHeads,
  rotateInput,
  splitHeads,
} from "./heads.js";

/** A mask may stop short of the last keys, which are then hidden. */
function paddedMask(mask: Value, keys: number): Value {
  const lacking = keys - (mask.shape.at(-1) ?? keys);
  if (lacking <= 0) return mask;
  const widths = mask.shape.map((_, axis): [number, number] => [0, axis === mask.shape.length - 1 ? lacking : 0]);
  return mask.pad(widths, mask.dtype === "i32" ? 0 : -Infinity);
}

function windowSize(call: Call, name: string): number {
  const size = call.number(name, -1);
  if (size < -1) throw new RlxError("format", `${name} must be at least -1, not ${size}`);
  return size < 0 ? Infinity : size;
}

function attention(call: Call): Value[] {
  const isJoined = call.shape.length === 3;
  const [query, newKey, newValue] = ["q_num_heads", "kv_num_heads", "kv_num_heads"].map((name, at) => {
    const x = isJoined ? splitHeads(call.value(at), call.number(name)) : call.value(at);
    const fits = x.shape.length === 4 && call.number(name, x.shape[1]) === x.shape[1];
    expectShape(fits, `input ${at} is ${show(x.shape)}, but must be [batch, ${name}, length, width]`);
    return x;
  });
  const [pastKey, pastValue] = [call.optional(4), call.optional(5)];
  const [key, value] = [afterPast(call, pastKey, newKey), afterPast(call, pastValue, newValue)];
  const keys = key.shape[2];
  const mask = call.inputs[3] && paddedMask(call.value(3), keys);
  const lengths = call.optional(6)?.reshape([-1, 1, 1, 1]);
  if (lengths && pastKey) throw new RlxError("format", "nonpad_kv_seqlen cannot go with past_key");
  const isBoolean = mask?.dtype === "i32";
  const attending: Attending = {
    query,
    key,
    value,
    biases: [isBoolean ? undefined : mask],
    masks: [isBoolean ? mask : undefined, lengths && call.g.arange(keys).lt(lengths)],
    start: lengths?.sub(query.shape[2]) ?? pastKey?.shape[2],
    behind: windowSize(call, "left_window_size"),
    ahead: call.number("is_causal", 0) ? 0 : windowSize(call, "right_window_size"),
  };
  const asGiven = (result: Value) => (isJoined ? joinHeads(result) : result);
  if (!call.step.outputs[3]) return [asGiven(attend(call, attending)), key, value];
  const { result, stages } = attendInStages(call, attending);
  return [asGiven(result), key, value, stages[call.number("qk_matmul_output_mode", 0)]];
}

function rotaryEmbedding(call: Call): Value {
  const positions = call.optional(3);
  const angles = [1, 2].map((at) => (positions ? call.value(at).take(positions) : call.value(at)));
  return rotateInput(call, angles as Angles);
}

export const ATTENTION: Record<string, Operator> = {
  Attention: {
    since: 23,
    inputs: [3, 7],
    outputs: 4,
    attributes: {
      q_num_heads: "int",
      kv_num_heads: "int",
      is_causal: [0, 1],
      left_window_size: "int",
      right_window_size: "int",
      scale: "float",
      softcap: "float",
      qk_matmul_output_mode: [0, 1, 2, 3],
      // The four float types, which are all computed in f32.
      softmax_precision: [1, 10, 11, 16],
    },
    build: attention,
  },
  RotaryEmbedding: {
    inputs: [3, 4],
    attributes: { interleaved: [0, 1], num_heads: "int", rotary_embedding_dim: "int" },
    build: rotaryEmbedding,
  },
};
