// In the worker: puts a stored adapter on the model, or takes it off.
import type { Adapter, LanguageModel } from "rlx";
import { isDeviceLost, messageOf } from "../../shared/remote.js";
import { unpack } from "./adapter-file.js";
import type { Taught } from "./store.js";

export type Handle = Pick<Taught, "id" | "file">;

/** The last one used, which makes switching free. */
let kept: { id: string; model: LanguageModel; adapter: Adapter } | undefined;

export function releaseAdapter(): void {
  kept?.adapter.dispose();
  kept = undefined;
}

export async function useAdapter(model: LanguageModel, handle: Handle | undefined): Promise<void> {
  if (handle && (kept?.id !== handle.id || kept.model !== model)) {
    releaseAdapter();
    try {
      kept = { id: handle.id, model, adapter: await model.loadAdapter(await unpack(handle.file)) };
    } catch (cause) {
      if (isDeviceLost(cause)) throw cause;
      throw new Error(`Your adapter cannot be used, so switch it off or forget it: ${messageOf(cause)}`, { cause });
    }
  }
  model.adapter = handle ? kept!.adapter : null;
}
