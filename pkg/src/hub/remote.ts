// Files on the Hugging Face hub, or in a folder on any web server.
import { RlxError } from "../errors.js";
import type { LoadOptions } from "../types.js";
import { type Found, MissingFile, type Store, messageOf } from "./body.js";
import { ABSENT, evict, lookUp, recordAbsence, startCopy } from "./cache.js";

const RETRIES = 3;
const FIRST_DELAY_MS = 400;
/** A server that asks for a longer wait than this gets no retry: the caller would think that the load hangs. */
const LONGEST_DELAY_MS = 30_000;

function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal.addEventListener("abort", wake);
  });
}

function retryDelay({ status, headers }: Response, attempt: number): number {
  if (status !== 429 && status < 500) return Infinity;
  // The hub says on every reply when its count starts again. That is a wait only for a quota that is used up.
  const spent =
    status === 429
      ? headers
          .get("RateLimit")
          ?.split(",")
          .find((quota) => /\br=0\b/.test(quota))
      : undefined;
  const seconds = Number(headers.get("Retry-After") ?? /\bt=(\d+)/.exec(spent ?? "")?.[1]);
  return seconds >= 0 ? seconds * 1000 : FIRST_DELAY_MS * 2 ** attempt;
}

function discard(response: Response): void {
  response.body?.cancel().catch(() => {});
}

function found({ body, headers, type }: Response): Found {
  // The length of a compressed body says nothing about the file's.
  const size = headers.has("Content-Encoding") ? undefined : Number(headers.get("Content-Length")) || undefined;
  return { stream: body ?? new Blob().stream(), size, isSizeExact: type === "basic" };
}

function isUnchanged(kept: Headers, fresh: Headers): boolean {
  const tag = fresh.has("ETag") ? "ETag" : "Last-Modified";
  return fresh.has(tag) && [tag, "Content-Length"].every((name) => fresh.get(name) === kept.get(name));
}

export class RemoteStore implements Store {
  readonly #base: URL;
  readonly #cache: boolean;
  readonly #hub?: { id: string; revision: string; token?: string };
  readonly #opened = new Set<string>();
  #usedCache = false;

  /** `where` is a hub id or a folder's URL. */
  constructor(where: string | URL, options: LoadOptions) {
    this.#cache = options.cache ?? true;
    if (typeof where === "string") {
      const { hubUrl = "https://huggingface.co", revision = "main", token } = options;
      this.#hub = { id: where, revision, token };
      this.#base = parseUrl(`${hubUrl.replace(/\/+$/, "")}/${where}/resolve/${encodeURIComponent(revision)}/`);
    } else {
      this.#base = new URL(where);
      if (!where.pathname.endsWith("/")) this.#base.pathname += "/";
    }
  }

  /** Without the query, which may hold a signature that is secret and that changes. */
  locate(name: string): string {
    return new URL(name.split("/").map(encodeURIComponent).join("/"), this.#base).href;
  }

  async open(name: string, signal: AbortSignal): Promise<Found> {
    const url = this.locate(name);
    this.#opened.add(url);
    const kept = this.#cache ? await lookUp(url) : undefined;
    // A revision on the hub is taken as fixed. A file on the user's own server is often replaced, so it is asked
    // for each time, and the cached copy stands in when the server has the same file or cannot answer.
    if (kept && this.#hub) return this.#fromCache(url, kept);
    let response: Response;
    try {
      response = await this.#request(url, kept ? 0 : RETRIES, signal);
    } catch (error) {
      if (!kept || signal.aborted) throw error;
      return this.#fromCache(url, kept);
    }
    if (response.ok && !(kept && isUnchanged(kept.headers, response.headers))) {
      // An older copy must not outlive this answer, even if the new one cannot be stored.
      if (kept) await evict(url);
      return { ...found(response), copy: this.#cache ? startCopy(url, response.headers) : undefined };
    }
    discard(response);
    if (this.#isAbsent(response)) {
      if (this.#cache) await recordAbsence(url);
      throw new MissingFile("network", `${url} was not found (${response.status})${this.#hint(response)}`);
    }
    if (kept) return this.#fromCache(url, kept);
    throw new RlxError("network", `${url} answered ${response.status}${this.#hint(response)}`);
  }

  async gotPage(name: string): Promise<boolean> {
    if (this.#hub) return false;
    if (this.#cache) await recordAbsence(this.locate(name));
    return true;
  }

  async isCached(name: string): Promise<boolean> {
    const kept = this.#cache ? await lookUp(this.locate(name)) : undefined;
    if (kept) discard(kept);
    return kept !== undefined && kept.status !== ABSENT;
  }

  async forget(): Promise<boolean> {
    if (this.#cache) await Promise.all([...this.#opened].map(evict));
    return this.#usedCache;
  }

  #fromCache(url: string, kept: Response): Found {
    this.#usedCache = true;
    if (kept.status === ABSENT) throw new MissingFile("network", `${url} was not found`);
    return found(kept);
  }

  async #request(url: string, retries: number, signal: AbortSignal): Promise<Response> {
    // fetch drops the token when the hub redirects to another origin.
    const headers: HeadersInit = this.#hub?.token ? { Authorization: `Bearer ${this.#hub.token}` } : {};
    // "no-cache" keeps the HTTP cache from answering a retry with the same bad body. The hub refuses some referrers.
    const init: RequestInit = { headers, signal, cache: "no-cache", referrerPolicy: this.#hub && "no-referrer" };
    for (let attempt = 0; ; attempt++) {
      const response = await fetch(url + this.#base.search, init).catch((cause) => {
        signal.throwIfAborted();
        const reasons = "the network may be down, or the server may not allow this origin";
        throw new RlxError("network", `${url} could not be fetched (${messageOf(cause)}): ${reasons}`, { cause });
      });
      const delay = retryDelay(response, attempt);
      if (attempt === retries || delay > LONGEST_DELAY_MS) return response;
      discard(response);
      await sleep(delay, signal);
    }
  }

  #isAbsent({ status, headers }: Response): boolean {
    // Object stores answer 403 for a missing file, unless the bucket may be listed.
    if (!this.#hub) return status === 404 || status === 403;
    return status === 404 && !/^(Repo|Revision)NotFound$/.test(headers.get("X-Error-Code") ?? "");
  }

  #hint({ status, headers }: Response): string {
    if (status === 429) return ": too many requests; try again later";
    if (!this.#hub) return "";
    const { id, revision, token } = this.#hub;
    const code = headers.get("X-Error-Code");
    const asPath = id.includes("/") ? "" : ` (for a folder, write "./${id}")`;
    const remedy = token ? "the token does not give access to it" : "needs a token";
    if (code === "RevisionNotFound") return `: ${id} has no revision "${revision}"`;
    if (code === "GatedRepo" || status === 403) return `: access to the repository ${id} is restricted, and ${remedy}`;
    // The hub does not tell strangers whether a private repository exists.
    if (code === "RepoNotFound" || status === 401) {
      return `: the repository ${id} does not exist, or it is private and ${remedy}${asPath}`;
    }
    return status === 404 ? `: ${id} has no such file at revision "${revision}"${asPath}` : "";
  }
}

/** Relative to the page, or to the worker's script. */
export function parseUrl(text: string): URL {
  try {
    return new URL(text, globalThis.document?.baseURI ?? globalThis.location?.href);
  } catch {
    throw new RlxError("argument", `"${text}" is not a valid URL`);
  }
}
