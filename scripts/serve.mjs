// A static file server on loopback, for `npm start`, the tests and the benchmarks.
import { createReadStream, statSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join, resolve, sep } from "node:path";
import { pipeline } from "node:stream";

const TYPES = {
  ".css": "text/css; charset=utf-8",
  ".html": "text/html; charset=utf-8",
  ".jpg": "image/jpeg",
  ".js": "text/javascript; charset=utf-8",
  ".json": "application/json",
  ".mjs": "text/javascript; charset=utf-8",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
  ".wasm": "application/wasm",
};
const ISOLATION = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

/** The file or folder for a URL path. The longest prefix that has it wins, and nothing outside a mount is found. */
function find(mounts, pathname) {
  for (const [prefix, folder] of mounts) {
    if (!`${pathname}/`.startsWith(prefix)) continue;
    try {
      const file = join(folder, decodeURIComponent(pathname.slice(prefix.length)));
      if (`${file}${sep}`.startsWith(`${folder}${sep}`)) return { file, stat: statSync(file) };
    } catch {
      // Missing, or not a valid path: a shorter prefix may still have it.
    }
  }
}

/**
 * @param {object} options
 * @param {Record<string, string>} options.mounts URL prefix to folder.
 * @param {boolean} [options.isolate] Send the COOP and COEP headers that threads need.
 * @param {number} [options.port] By default, any free one.
 * @param {object | ((pathname: string) => object | undefined)} [options.headers] Added to, or replacing, the usual.
 * @param {(request, response) => boolean | Promise<boolean>} [options.handle] Goes first; true means it answered.
 * @returns {Promise<{ url: string, close: () => Promise<void> }>} `url` ends in a slash.
 */
export async function serve({ mounts, isolate = false, port = 0, headers = {}, handle }) {
  const folders = Object.entries(mounts)
    .map(([prefix, folder]) => [`/${prefix}/`.replace(/\/+/g, "/"), resolve(folder)])
    .sort(([a], [b]) => b.length - a.length);

  const server = createServer(async (request, response) => {
    if (await handle?.(request, response)) return;
    const [, pathname, query] = /^([^?]*)(.*)$/.exec(request.url);
    const found = find(folders, pathname.endsWith("/") ? `${pathname}index.html` : pathname);
    const usual = {
      "Content-Type": TYPES[extname(found?.file ?? "missing.txt")] ?? "application/octet-stream",
      "Cache-Control": "no-cache",
      ...(isolate && ISOLATION),
      ...(typeof headers === "function" ? headers(pathname) : headers),
    };
    for (const [name, value] of Object.entries(usual)) response.setHeader(name, value);
    if (!found) return response.writeHead(404).end("Not found");
    if (found.stat.isDirectory()) {
      return response.writeHead(302, { Location: `./${pathname.split("/").at(-1)}/${query}` }).end();
    }
    response.writeHead(200, { "Content-Length": found.stat.size });
    // A client that leaves half way is no fault of the server's.
    pipeline(createReadStream(found.file), response, () => {});
  });
  await new Promise((listening, failed) => server.once("error", failed).listen(port, "127.0.0.1", listening));
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    close: () => new Promise((closed) => server.close(() => closed()).closeAllConnections()),
  };
}
