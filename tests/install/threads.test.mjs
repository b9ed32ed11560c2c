// Which .wasm a page gets and how many threads, as engines, devices and sites differ.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { serve } from "../../scripts/serve.mjs";
import { DIST, assertPassed, launch, runSuite } from "../browser/harness.mjs";

const GIB = 16384;
let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/** As on a phone: shared memory whose maximum is over `pages` cannot be reserved. */
function limitSharedMemory(pages) {
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [descriptor]) {
      if (descriptor.shared && descriptor.maximum > pages) throw new RangeError("Out of memory");
      return new Memory(descriptor);
    },
  });
}

async function multiply(options) {
  const rlx = await (await import("./rlx.js")).default.init({ webgpu: false, threads: 2, ...options });
  const program = rlx.session({ backend: "cpu" }).compile(({ a }) => ({ product: a.matmul(a) }));
  const { product } = await program.run({ a: { data: new Float32Array(256 * 256).fill(1), shape: [256, 256] } });
  return {
    build: rlx.build,
    threads: rlx.threads,
    relaxed: rlx.backendInfo("cpu").adapter.includes("relaxed"),
    correct: product.data.every((value) => value === 256),
  };
}

/** Multiplies on an isolated page that asks for two threads, and says how. The server lacks the file at `missing`. */
async function visit(t, options, { mostPages = 4 * GIB, missing } = {}) {
  const fetched = [];
  const server = await serve({
    mounts: { "/": DIST, "/elsewhere/": DIST },
    isolate: true,
    handle({ url }, response) {
      if (url === missing) return response.writeHead(404).end();
      if (url.endsWith(".wasm")) fetched.push(url);
    },
  });
  const page = await browser.newPage();
  t.after(() => Promise.all([page.close(), server.close()]));
  await page.addInitScript(limitSharedMemory, mostPages);
  await page.goto(`${server.url}blank`);
  const { correct, ...found } = await page.evaluate(multiply, options);
  assert.ok(correct);
  return { ...found, fetched };
}

const ENGINES = [
  {
    relaxedSimd: true,
    threaded: { build: "threads", threads: 2, relaxed: true, fetched: ["/rlx-threads.wasm"] },
    single: { build: "relaxed", threads: 1, relaxed: true, fetched: ["/rlx-relaxed.wasm"] },
  },
  {
    relaxedSimd: false,
    threaded: { build: "simd", threads: 2, relaxed: false, fetched: ["/rlx-simd-threads.wasm"] },
    single: { build: "simd", threads: 1, relaxed: false, fetched: ["/rlx-simd.wasm"] },
  },
];

for (const { relaxedSimd, threaded, single } of ENGINES) {
  test(`with relaxedSimd ${relaxedSimd}, threads run in as little as 1 GiB of shared memory`, async (t) => {
    assert.deepEqual(await visit(t, { relaxedSimd }), threaded);
    assert.deepEqual(await visit(t, { relaxedSimd }, { mostPages: GIB }), threaded);
  });

  test(`with relaxedSimd ${relaxedSimd}, one thread runs when shared memory cannot be reserved`, async (t) => {
    assert.deepEqual(await visit(t, { relaxedSimd }, { mostPages: 0 }), single);
  });
}

test("a wasmUrl folder gives threads without relaxed SIMD, and one thread if it lacks that file", async (t) => {
  const options = { relaxedSimd: false, wasmUrl: "/elsewhere" };
  const file = "/elsewhere/rlx-simd-threads.wasm";
  const whole = await visit(t, options);
  assert.deepEqual([whole.threads, whole.fetched], [2, [file]]);
  const lacking = await visit(t, options, { missing: file });
  assert.deepEqual([lacking.threads, lacking.fetched], [1, ["/elsewhere/rlx-simd.wasm"]]);
});

test("without relaxed SIMD, threads give the bits that one thread gives", async (t) => {
  const figures = [];
  for (const threads of [1, 3]) {
    const summary = await runSuite("digest", { backend: "cpu", build: "simd", threads });
    assertPassed(t, summary);
    assert.equal(summary.threads, threads);
    figures.push(summary.figures);
  }
  assert.deepEqual(figures[1], figures[0]);
});
