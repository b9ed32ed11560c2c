// Checks of what JavaScript callers pass. Each returns its argument, or throws an "argument" error that names it.
import { RlxError } from "./errors.js";
import { warnOnce } from "./ignored.js";

/** A value, briefly, for a message. */
export function show(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80));
  if (Array.isArray(value))
    return value.every((item) => typeof item === "number") ? `[${value.join(", ")}]` : "an array";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value ? "an object" : String(value);
}

export function expect(holds: boolean, name: string, expected: string, value: unknown): asserts holds {
  if (!holds) throw new RlxError("argument", `${name} must be ${expected}, not ${show(value)}`);
}

export function number(value: unknown, name: string): number {
  expect(typeof value === "number", name, "a number", value);
  return value;
}

/** Finite, and not negative. */
export function amount(value: unknown, name: string): number {
  expect(typeof value === "number" && value >= 0 && value < Infinity, name, "a finite number, 0 or more", value);
  return value;
}

export function whole(value: unknown, name: string, least = 0): number {
  expect(Number.isInteger(value) && (value as number) >= least, name, `a whole number, ${least} or more`, value);
  return value as number;
}

export function flag(value: unknown, name: string): boolean {
  expect(typeof value === "boolean", name, "true or false", value);
  return value;
}

export function text(value: unknown, name: string): string {
  expect(typeof value === "string", name, "a string", value);
  return value;
}

export function oneOf<T extends string>(value: unknown, name: string, choices: readonly T[]): T {
  expect(choices.includes(value as T), name, `one of ${choices.map(show).join(", ")}`, value);
  return value as T;
}

export function record<T>(value: T, name: string): T {
  const plain = typeof value === "object" && value !== null && !(Symbol.iterator in value);
  expect(plain, name, "an object with named fields", value);
  return value;
}

/** A copy, in which holes are undefined. */
export function list<T>(value: readonly T[], name: string): T[] {
  expect(Array.isArray(value), name, "an array", value);
  return [...value];
}

export function callback<T>(value: T, name: string): T {
  expect(typeof value === "function", name, "a function", value);
  return value;
}

export function seed(value: unknown = 0): number {
  expect(Number.isInteger(value), "seed", "a whole number", value);
  return value as number;
}

export function bytes(value: unknown): Uint8Array {
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  expect(value instanceof Uint8Array, "the file", "a Uint8Array or an ArrayBuffer", value);
  return value;
}

const plain = (name: string) => name.toLowerCase().replace(/_|s$/g, "");

/** The fields that are given and are not among `names`. */
function strangers(value: object, names: string[]): string[] {
  const fields = Object.entries(record(value, "the options"));
  return fields.filter(([name, given]) => given !== undefined && !names.includes(name)).map(([name]) => name);
}

function noSuchOption(name: string, names: string[]): string {
  const meant = names.find((other) => plain(other) === plain(name));
  return `there is no option "${name}": ${meant ? `write "${meant}"` : `the options are ${names.join(", ")}`}`;
}

/** Refuses every field but the `known` ones. */
export function only<T extends object>(value: T, known: string): T {
  const names = known.split(" ");
  const [stranger] = strangers(value, names);
  if (stranger !== undefined) throw new RlxError("argument", noSuchOption(stranger, names));
  return value;
}

/** Warns of every field but the `known` ones, for a call that has always let such fields be. */
export function fields<T extends object>(value: T, call: string, known: string): T {
  const names = known.split(" ");
  for (const name of strangers(value, names)) warnOnce(`${call}: ${noSuchOption(name, names)}. It is ignored.`);
  return value;
}

/** Options of PyTorch and TensorFlow.js whose loss would change a result. */
const FOREIGN = /^(amsgrad|dampening|maximize|learningrate|dilation|stride|paddingmode|affine|validationdata)$/;

/** Refuses a misspelling of a `known` option, and another library's option that Rlx lacks. */
export function spelling<T extends object>(value: T, known: string): T {
  const names = known.split(" ");
  const isMistake = (name: string) => FOREIGN.test(plain(name)) || names.some((other) => plain(other) === plain(name));
  const mistake = strangers(value, names).find(isMistake);
  if (mistake !== undefined) throw new RlxError("argument", noSuchOption(mistake, names));
  return value;
}

/** Refuses what `spelling` does, and warns of any other field but the `known` ones. */
export function options<T extends object>(value: T, call: string, known: string): T {
  return fields(spelling(value, known), call, known);
}
