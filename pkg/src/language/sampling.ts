// How the next token is picked, and the values that each setting may have.
import * as check from "../check.js";

export interface Sampling {
  /** 0 is greedy. */
  temperature: number;
  /** 0 is off. */
  topK: number;
  topP: number;
  minP: number;
  repetitionPenalty: number;
}

/** transformers' defaults. */
export const USUAL: Sampling = { temperature: 0, topK: 50, topP: 1, minP: 0, repetitionPenalty: 1 };

function share(value: unknown, name: string): number {
  check.expect(typeof value === "number" && value >= 0 && value <= 1, name, "a number from 0 to 1", value);
  return value;
}

function positive(value: unknown, name: string): number {
  check.expect(typeof value === "number" && value > 0 && value < Infinity, name, "a finite number above 0", value);
  return value;
}

const CHECKS: Record<keyof Sampling, (value: unknown, name: string) => number> = {
  temperature: check.amount,
  topK: check.whole,
  topP: share,
  minP: share,
  repetitionPenalty: positive,
};

/** `base`, with each setting that `read` finds. It gives the value, and what an error should call it. */
export function overridden(
  base: Sampling,
  read: (setting: keyof Sampling) => [value: unknown, name: string],
): Sampling {
  const sampling = { ...base };
  for (const setting of Object.keys(CHECKS) as (keyof Sampling)[]) {
    const [value, name] = read(setting);
    if (value !== undefined) sampling[setting] = CHECKS[setting](value, name);
  }
  return sampling;
}

export function checkStop(stop: unknown, name: string): string[] {
  const list = check.list(stop as string[], name);
  for (const text of list) check.expect(typeof text === "string" && text !== "", `each of ${name}`, "some text", text);
  return list;
}
