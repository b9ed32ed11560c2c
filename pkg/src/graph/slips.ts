// Notices what is allowed in a graph but is nearly always a slip, and warns of it.
import { warnOnce } from "../ignored.js";
import type { Value } from "./value.js";

/** What `x.shape[-1]` and other sums with undefined give. */
export function checkNumbers(call: string, numbers: unknown[]): void {
  if (numbers.some(Number.isNaN)) warnOnce(`${call} was given NaN: is a number that went into it undefined?`);
}

/** The f32 Values that are known to hold only 0 and 1. */
export const zerosAndOnes = new WeakSet<Value>();
const KEEPS_VALUES = /^(reshape|unsqueeze|squeeze|expand|transpose|permute|slice|tril|triu)$/;

export function checkCall(call: string, inputs: (Value | undefined)[], attributes: object, result: Value): void {
  // These two fill a tensor, for which NaN is a fair value.
  if (call !== "full" && call !== "pad") checkNumbers(call, Object.values(attributes));
  const isOnes = call === "full" && (attributes as { value: number }).value === 1 && result.dtype === "f32";
  if (isOnes || (zerosAndOnes.has(inputs[0]!) && KEEPS_VALUES.test(call))) zerosAndOnes.add(result);
  if (call === "attention" && zerosAndOnes.has(inputs[3]!)) {
    warnOnce('attention adds an f32 mask to its scores. To hide where this one is 0, pass mask.cast("i32")');
  }
}
