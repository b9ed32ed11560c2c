// `npm run size`: what a page downloads to train a model, and which parts of the Rust code take the space.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import { functionsOf, reader } from "./binary.mjs";
import { serve } from "./serve.mjs";
import { ROOT, TARGET, findChromium } from "./shell.mjs";
import { WASM_TARGET } from "./toolchain.mjs";

/** Gzipped bytes of JavaScript and wasm together. */
export const BUDGET = 330_000;
const DIST = join(ROOT, "pkg/dist");
const INIT = {
  simd: { relaxedSimd: false },
  relaxed: {},
  "simd-threads": { relaxedSimd: false, threads: 2 },
  threads: { threads: 2 },
};

async function trainOneStep(options) {
  const rlx = await (await import("./rlx.js")).default.init(options);
  const model = rlx.model((x, nn) => nn.linear("fc", nn.conv2d("conv", x, 4, 3).relu().flatten(1), 2), {
    input: [1, 4, 4],
  });
  const data = { x: { data: new Float32Array(16), shape: [1, 1, 4, 4] }, y: { data: [1], shape: [1] } };
  await model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 0.01 }).fit(data);
  await model.save();
}

async function filesFetched(browser, build) {
  const names = new Set();
  const headers = (path) => {
    if (/\.(js|wasm)$/.test(path)) names.add(path.slice(1));
  };
  const server = await serve({ mounts: { "/": DIST }, isolate: INIT[build].threads > 1, headers });
  try {
    const page = await browser.newPage();
    // Any document on the origin will do, and there is no page in pkg/dist.
    await page.goto(`${server.url}blank`);
    await page.evaluate(trainOneStep, INIT[build]);
    await page.close();
  } finally {
    await server.close();
  }
  return [...names].map((name) => ({ name, gzipped: gzipSync(readFileSync(join(DIST, name)), { level: 9 }).length }));
}

/** For each build, the files that a real page asked for. */
export async function downloads() {
  const browser = await chromium.launch({ executablePath: findChromium() });
  try {
    const found = {};
    for (const build of Object.keys(INIT)) found[build] = await filesFetched(browser, build);
    return found;
  } finally {
    await browser.close();
  }
}

/** The first of this crate's modules in a name with Rust's v0 mangling, or else the first crate. */
function ownerOf(symbol) {
  // Each part of a path is its length, then its text.
  const own = /_3rlx(7backend)?(\d+)(.*)/.exec(symbol);
  if (own) return `rlx::${own[1] ? "backend::" : ""}${own[3].slice(0, Number(own[2]))}`;
  const crate = /^_R.*?Cs[0-9A-Za-z]+_(\d+)(.*)/.exec(symbol);
  return crate ? crate[2].slice(0, Number(crate[1])) : "exports and others";
}

/** Bytes by owner in cargo's output, which still has the functions' names. wasm-opt has not yet shrunk it. */
function codeByOwner(file) {
  const DATA = 11;
  const bytes = readFileSync(file);
  const parts = new Map([["data: shaders, messages and tables", [reader(bytes, 8).sections().get(DATA)]]]);
  for (const { name, body } of functionsOf(bytes))
    parts.set(ownerOf(name), [...(parts.get(ownerOf(name)) ?? []), body]);
  return [...parts].map(([name, bodies]) => ({ name, gzipped: gzipSync(Buffer.concat(bodies)).length }));
}

function print(title, parts) {
  const line = (bytes, name) => console.log(`${(bytes / 1000).toFixed(1).padStart(8)} KB  ${name}`);
  console.log(`\n${title}`);
  for (const { name, gzipped } of parts.toSorted((a, b) => b.gzipped - a.gzipped).slice(0, 24)) line(gzipped, name);
  line(
    parts.reduce((sum, { gzipped }) => sum + gzipped, 0),
    "in all",
  );
}

if (process.argv[1] === import.meta.filename) {
  for (const [build, files] of Object.entries(await downloads())) {
    print(`The ${build} build, gzipped (the budget is ${BUDGET / 1000} KB)`, files);
  }
  const compiled = join(TARGET, "simd", WASM_TARGET, "release/rlx.wasm");
  print("Inside the simd build before wasm-opt and wasm-split, each part gzipped alone", codeByOwner(compiled));
}
