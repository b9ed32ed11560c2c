// Calls between a page and its worker. Both sides import this file, so that an error keeps its code on the way.
import { transferHandlers } from "comlink";

export { expose, proxy, wrap } from "comlink";

interface Thrown {
  name: string;
  message: string;
  code?: unknown;
}

const thrown = transferHandlers.get("throw")!;
transferHandlers.set("throw", {
  canHandle: thrown.canHandle,
  serialize(wrapper) {
    const { value } = wrapper as { value: Partial<Thrown> | undefined };
    return [{ name: value?.name ?? "Error", message: messageOf(value), code: value?.code }, []];
  },
  deserialize(fields) {
    throw Object.assign(new Error(), fields);
  },
});

/** Says why a job cannot begin with what the user has set. The page, its status line included, stays as it was. */
export class Refusal extends Error {}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
export const isDeviceLost = (error: unknown) => (error as Thrown | undefined)?.code === "device-lost";
export const isAbort = (error: unknown) => (error as Thrown | undefined)?.name === "AbortError";

/** A worker's way to say how far it is. */
export type Progress = (text: string, share: number) => void | Promise<void>;
