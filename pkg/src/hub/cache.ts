// Downloads in the browser's Cache API, by the URL that was asked for. Every failure here is swallowed: a cache that
// is missing, forbidden or full only means that the next visit downloads again.
import type { Found } from "./body.js";

/** An entry is a 200 with the file and the headers below, or a 204 for a file that the server does not have. */
const CACHE_NAME = "rlx-models-v1";
const KEPT_HEADERS = ["Content-Length", "Content-Encoding", "ETag", "Last-Modified"];
export const ABSENT = 204;

async function withCache<T>(action: (cache: Cache) => Promise<T>): Promise<T | undefined> {
  try {
    return await action(await caches.open(CACHE_NAME));
  } catch {
    return undefined;
  }
}

export function lookUp(url: string): Promise<Response | undefined> {
  return withCache((cache) => cache.match(url));
}

export async function evict(url: string): Promise<void> {
  await withCache((cache) => cache.delete(url));
}

export async function recordAbsence(url: string): Promise<void> {
  await withCache((cache) => cache.put(url, new Response(null, { status: ABSENT })));
}

/** Streams a download into the cache. The browser commits an entry only if its stream ends without an error. */
export function startCopy(url: string, from: Headers): Found["copy"] {
  const headers = new Headers();
  for (const name of KEPT_HEADERS) if (from.has(name)) headers.set(name, from.get(name)!);
  let sink: ReadableStreamDefaultController<Uint8Array> | undefined;
  const stop = () => void (sink = undefined);
  const stream = new ReadableStream<Uint8Array>({ start: (controller) => void (sink = controller), cancel: stop });
  const stored = withCache((cache) => cache.put(url, new Response(stream, { headers }))).then(stop);
  return {
    write: (chunk) => sink?.enqueue(chunk),
    finish(sound) {
      if (sound) sink?.close();
      else sink?.error(new Error("the download was refused"));
      return stored;
    },
  };
}
