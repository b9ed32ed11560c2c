// What every page's worker has in common: the library, its backends, and downloads.
import Rlx, { type Backend, type LoadOptions } from "rlx";
import { BACKENDS, type BackendStatus } from "./backends.js";
import { count, megabytes } from "./numbers.js";
import type { Progress } from "./remote.js";

/** Call it before each piece of work: after a lost device, it is what acquires a new one. */
export const engine = () => Rlx.init();

export async function listBackends(): Promise<BackendStatus[]> {
  const rlx = await engine();
  const cpu = `WebAssembly ${rlx.build === "simd" ? "SIMD" : "relaxed SIMD"}, ${count(rlx.threads, "thread")}`;
  return BACKENDS.map((backend) => {
    const { available, software, adapter, reason } = rlx.backendInfo(backend);
    const gpu = `${software ? "Software (slow), " : ""}${adapter || "unnamed adapter"}`;
    const detail = !available ? `Not available: ${reason}` : backend === "cpu" ? cpu : gpu;
    return { backend, available, software: software && backend !== "cpu", detail };
  });
}

export const common = { listBackends };

export interface Placement {
  backend: Backend | "auto";
  hubUrl?: string;
}

export function downloadOptions({ backend, hubUrl }: Placement, progress: Progress): LoadOptions {
  return {
    backend,
    hubUrl,
    onProgress({ file, loaded, total }) {
      // The small files would only make the bar flicker.
      if (loaded < 1e6) return;
      const of = total ? ` of ${megabytes(total)}` : "";
      void progress(`Loading ${file}: ${megabytes(loaded)}${of}`, total ? loaded / total : 0);
    },
  };
}

/** An `onProgress` for a model's work on many texts. */
export function counting(progress: Progress, doing: string) {
  return ({ done, total }: { done: number; total: number }) =>
    void progress(`${doing}: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}…`, done / total);
}
