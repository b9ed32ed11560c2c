import { RlxError } from "../errors.js";

/** Code that most pages do not need comes when it is first used. */
export function fetched<T>(importing: Promise<T>): Promise<T> {
  return importing.catch((cause: Error) => {
    throw new RlxError("network", `cannot load a part of Rlx: ${cause.message}`, { cause });
  });
}
