// The operation and training suites in WebKitGTK, which shares Safari's JavaScript and WebAssembly engine.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { which } from "../../scripts/shell.mjs";
import { assertPassesIn } from "./driverless.mjs";
import { temporaryFolder } from "./support.mjs";

const timeout = 600_000;
const SUITES = "operations,edge-cases,training";
/** Software WebGL2 takes minutes over all the cases, so it gets a sample of each family, and one training run. */
const ON_WEBGL = [
  /^a\.(add|sum|matmul|take|gather|cumsum|sort|conv2d|maxPool2d|layerNorm|crossEntropy)\(b?0?\) \| rand\([257]\b/,
  /^twenty steps follow PyTorch: adam$/,
]
  .map(({ source }) => source)
  .join("|");

function findWebKit() {
  const libraries = existsSync("/usr/lib") ? readdirSync("/usr/lib").map((name) => join("/usr/lib", name)) : [];
  const places = [...libraries, "/usr/libexec"].map((folder) => join(folder, "webkit2gtk-4.1/MiniBrowser"));
  const found = process.env.WEBKIT ?? places.find(existsSync);
  assert.ok(found, "WebKitGTK was not found: install webkit2gtk-driver, or set WEBKIT to the path of its MiniBrowser");
  return found;
}

/** Safari gives SharedArrayBuffer to every isolated page. WebKitGTK must be asked to. */
function inWebKit(t, query, { isolate, sharedArrayBuffer }) {
  const home = temporaryFolder();
  const env = {
    XDG_CACHE_HOME: home,
    XDG_DATA_HOME: home,
    ...(sharedArrayBuffer && { JSC_useSharedArrayBuffer: "1" }),
  };
  const display = which("xvfb-run") ? ["xvfb-run", "-a"] : [];
  return assertPassesIn(t, [...display, findWebKit()], query, { isolate, env });
}

test("operations and training in WebKit on one thread", { timeout }, async (t) => {
  const { build, threads } = await inWebKit(t, { suite: SUITES, backend: "cpu" }, { isolate: false });
  assert.deepEqual({ build, threads }, { build: "simd", threads: 1 });
});

test("operations and training in WebKit on two threads", { timeout }, async (t) => {
  const query = { suite: `${SUITES},digest`, backend: "cpu", threads: 2 };
  const { build, threads } = await inWebKit(t, query, { isolate: true, sharedArrayBuffer: true });
  assert.deepEqual({ build, threads }, { build: "simd", threads: 2 });
});

test("an isolated page in WebKit that has no SharedArrayBuffer trains on one thread", { timeout }, async (t) => {
  const query = { suite: "training", backend: "cpu", threads: 2, filter: "twenty steps" };
  const { threads } = await inWebKit(t, query, { isolate: true, sharedArrayBuffer: false });
  assert.equal(threads, 1);
});

test("some operations and training in WebKit on WebGL2", { timeout }, async (t) => {
  await inWebKit(t, { suite: "operations,training", backend: "webgl", filter: ON_WEBGL }, { isolate: false });
});
