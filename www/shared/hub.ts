// `?hub=URL`, which names a mirror of the model hub.
import type { Backend } from "rlx";
import { valueOf } from "./dom.js";
import type { Placement } from "./engine.js";

const hub = new URLSearchParams(location.search).get("hub");

/** A link from elsewhere must not be able to swap the model. */
function hubUrl(): string | undefined {
  if (!hub) return undefined;
  const url = URL.canParse(hub, location.href) ? new URL(hub, location.href) : undefined;
  const loopback = url && /^https?:$/.test(url.protocol) && ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (url && (loopback || url.origin === location.origin)) return url.href.replace(/\/$/, "");
  throw new Error("The address names a model hub (?hub=) that is neither on this site nor on this device.");
}

export const placement = (): Placement => ({ backend: valueOf("backend") as Backend | "auto", hubUrl: hubUrl() });

export function keepHubInLinks(): void {
  if (!hub) return;
  for (const link of document.querySelectorAll<HTMLAnchorElement>("a[href$='.html']")) {
    link.search = String(new URLSearchParams({ hub }));
  }
}
