// Which backends there are, and which one to use.
import * as check from "../check.js";
import type { Backend, BackendInfo, Options } from "../types.js";
import { core } from "./load.js";

/** In the core's order. */
export const BACKENDS: readonly Backend[] = ["cpu", "webgpu", "webgl"];

/** Below this many operations for each example, the CPU is done before a GPU's answer could come back. */
const GPU_WORK = 1e6;

export const numberOf = (backend: Backend): number => BACKENDS.indexOf(check.oneOf(backend, "backend", BACKENDS));

export function backendInfo(backend: Backend): BackendInfo {
  const number = numberOf(backend);
  try {
    const [adapter, software] = core.adapter(number);
    return { available: true, software, adapter };
  } catch (error) {
    return { available: false, software: false, reason: (error as Error).message };
  }
}

export function preferredBackend(): Backend {
  const isHardware = ({ available, software }: BackendInfo) => available && !software;
  return BACKENDS.slice(1).find((backend) => isHardware(backendInfo(backend))) ?? "cpu";
}

export function chooseBackend({ backend = "auto" }: Options, work = Infinity): Backend {
  const named = check.oneOf(backend, "backend", [...BACKENDS, "auto"]);
  if (named !== "auto") return named;
  return work < GPU_WORK ? "cpu" : preferredBackend();
}
