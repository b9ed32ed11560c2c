// The options that every loader takes.
import * as check from "../check.js";
import type { StorageOf } from "../graph/store.js";
import type { LoadOptions } from "../types.js";

export const LOAD_OPTIONS = "backend seed precision policy hubUrl revision token cache signal onProgress";

export const PRECISIONS = ["f32", "f16", "q8", "q4"] as const;

/** Where a weight's first values come from, in the core's order. "either" is the file, if that has the weight. */
export const ORIGINS = ["file", "either", "fresh"] as const;

/** How a loaded model's weights are stored. One that may be fresh is there to be trained. */
export function loadedStorage(
  { precision = "f32", policy }: LoadOptions,
  originOf: (name: string) => (typeof ORIGINS)[number] = () => "file",
): StorageOf {
  const usual = check.oneOf(precision, "precision", PRECISIONS);
  if (policy !== undefined) check.callback(policy, "policy");
  return (name) => {
    const origin = originOf(name);
    const source = { isLoaded: origin !== "fresh", isOptional: origin === "either", isShifted: false };
    const chosen = policy?.(name);
    if (chosen === undefined) return { precision: origin === "file" ? usual : "f32", isChosen: false, ...source };
    return { precision: check.oneOf(chosen, `the policy for "${name}"`, PRECISIONS), isChosen: true, ...source };
  };
}
