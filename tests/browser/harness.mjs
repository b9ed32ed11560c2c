// Drives run.html in headless Chromium from node:test.
//
//   CHROMIUM       the browser, when it is not on PATH
//   RLX_DIST       a build to test in place of pkg/dist
//   RLX_BACKENDS   while developing: only these targets, e.g. "webgl" or "cpu-relaxed,webgpu"
//   RLX_FILTER     while developing: only the cases whose names match this regular expression
//   RLX_ALL        if set, software GPUs also run the cases that they leave out to save time
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { serve } from "../../scripts/serve.mjs";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const DIST = resolve(process.env.RLX_DIST ?? join(ROOT, "pkg/dist"));

const SIMD = { name: "cpu-simd", backend: "cpu", build: "simd" };
const RELAXED = { name: "cpu-relaxed", backend: "cpu", build: "relaxed" };
const SIMD_THREADS = { name: "cpu-simd-threads", backend: "cpu", build: "simd", threads: 2 };
const THREADS = { name: "cpu-threads", backend: "cpu", build: "threads", threads: 2 };
const GPUS = ["webgpu", "webgl"].map((backend) => ({ name: backend, backend }));

/** For what depends on the kernels: each wasm build and each GPU backend. */
export const EVERY_BUILD = [SIMD, RELAXED, SIMD_THREADS, THREADS, ...GPUS];
export const EVERY_BACKEND = [RELAXED, ...GPUS];
/** For what no backend changes, and for suites that choose their own backends. */
export const ONCE = [RELAXED];

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
  const onPath = names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const found = process.env.CHROMIUM ?? [...onPath, chromium.executablePath()].find(existsSync);
  assert.ok(found, "Chromium was not found: install it, or set CHROMIUM to its path");
  return found;
}

/** With software WebGPU and WebGL, so that every backend exists on a machine with no GPU. */
export function launch() {
  const args = ["--enable-unsafe-webgpu", "--enable-unsafe-swiftshader", "--js-flags=--expose-gc"];
  return chromium.launch({ executablePath: findChromium(), args: [...args, "--disable-gpu-watchdog"] });
}

/**
 * Runs a suite in a fresh browser, and gives run.html's summary.
 * @param {object} [options] `mounts` and `handle` go to the server, and `query` to the page. `before(page)` runs first.
 */
export async function runSuite(suite, { backend, build, threads }, { mounts, handle, query, before } = {}) {
  let report;
  const reported = new Promise((done) => (report = done));
  const server = await serve({
    mounts: { "/": ROOT, "/pkg/dist/": DIST, ...mounts },
    isolate: threads !== undefined,
    async handle(request, response) {
      if (request.url !== "/result") return handle?.(request, response);
      report(await json(request));
      return response.end();
    },
  });
  const browser = await launch();
  try {
    const page = await browser.newPage();
    const messages = new Set();
    page.on("console", (message) => ["warning", "error"].includes(message.type()) && messages.add(message.text()));
    page.on("crash", () => report({ passed: 0, failures: [{ name: suite, message: "the page crashed" }] }));
    await before?.(page);
    const { RLX_FILTER: filter, RLX_ALL: all } = process.env;
    const settings = { suite, backend, build, threads, filter, all, ...query };
    const search = new URLSearchParams(Object.entries(settings).filter(([, value]) => value !== undefined));
    await page.goto(`${server.url}tests/browser/run.html?${search}`, { waitUntil: "commit" });
    return { ...(await reported), console: [...messages] };
  } finally {
    await browser.close();
    await server.close();
  }
}

export function assertPassed(t, summary) {
  const failures = summary.failures.map(({ name, message, where }) => `- ${name}\n    ${message} (${where})`);
  const messages = summary.console.slice(0, 8).map((text) => `console: ${text.slice(0, 600)}`);
  if (failures.length > 0) assert.fail([`${failures.length} failed:`, ...failures, ...messages].join("\n"));
  assert.ok(summary.passed > 0 || process.env.RLX_FILTER, "no case ran");
  t.diagnostic(`${summary.passed} cases in ${summary.seconds} s; slowest: ${summary.slowest[0]?.join(", ")} ms`);
  for (const [name, figure] of Object.entries(summary.figures)) t.diagnostic(`${name}: ${JSON.stringify(figure)}`);
}

export function isSelected({ name, backend }) {
  const wanted = process.env.RLX_BACKENDS?.split(",");
  return !wanted || wanted.includes(name) || wanted.includes(backend);
}

/** Defines one test per target. `options` is `runSuite`'s, or a function that gives them. */
export function testSuite(suite, targets, options) {
  for (const target of targets.filter(isSelected)) {
    test(`${suite} on ${target.name}`, async (t) => {
      const summary = await runSuite(suite, target, typeof options === "function" ? await options(t) : options);
      assertPassed(t, summary);
      if (target.build) assert.deepEqual([summary.build, summary.threads], [target.build, target.threads ?? 1]);
    });
  }
}
