import { RlxError } from "rlx";

export function assert(condition, message) {
  if (!condition) throw new Error(message);
}

const isList = (x) => Array.isArray(x) || ArrayBuffer.isView(x);
const show = (x) => JSON.stringify(x, (_, v) => (ArrayBuffer.isView(v) ? [...v.slice(0, 16)] : v))?.slice(0, 300);

/** Where two plain values first differ, or undefined. Typed and plain arrays are alike, and so are 0 and -0. */
function difference(a, b) {
  if (a === b || Object.is(a, b)) return undefined;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return `: ${show(a)} is not ${show(b)}`;
  if (isList(a) && a.length !== b.length) return `: length ${a.length} is not ${b.length}: ${show(a)}, ${show(b)}`;
  for (const key of isList(a) ? a.keys() : new Set([...Object.keys(a), ...Object.keys(b)])) {
    const inner = difference(a[key], b[key]);
    if (inner) return `[${key}]${inner}`;
  }
}

export function assertEqual(actual, expected, label = "value") {
  const found = difference(actual, expected);
  assert(!found, `${label}${found}`);
}

export function assertDiffers(a, b, label) {
  assert(difference(a, b), `${label}: both are ${show(a)}`);
}

/** For numbers or lists of them; the tolerance is absolute. */
export function assertNear(actual, expected, tolerance, label = "value") {
  const [got, want] = [actual, expected].map((x) => (isList(x) ? x : [x]));
  assertEqual(got.length, want.length, `${label}: length`);
  const index = got.findIndex((x, i) => !(Math.abs(x - want[i]) <= tolerance));
  assert(index < 0, `${label}[${index}]: ${got[index]} is not within ${tolerance} of ${want[index]}`);
}

/** What `action` throws or rejects with. */
export async function failureOf(action) {
  try {
    await action();
  } catch (error) {
    return error;
  }
  throw new Error(`no error from ${action}`);
}

/** `action` must fail with an RlxError of the code (or one of the codes), whose message has each of `words`. */
export async function assertFails(action, code, ...words) {
  const error = await failureOf(action);
  const what = `${action} gave ${error?.name} (${error?.code}) "${error?.message}"`;
  assert(error instanceof RlxError && [code].flat().includes(error.code), `${what}, not "${code}"`);
  for (const word of words) {
    const found = word instanceof RegExp ? word.test(error.message) : error.message.includes(word);
    assert(found, `${what}, which does not mention ${word}`);
  }
  return error;
}
