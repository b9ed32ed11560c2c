// `npm run bench`: runs Rlx and its peers in turn, each case in a fresh headless Chromium, and prints the table.
import { spawnSync } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { chromium } from "playwright-core";
import { serve } from "../scripts/serve.mjs";
import { ROOT, fail, findChromium } from "../scripts/shell.mjs";
import { PYTHON, RANDOM_MODELS, modelMounts } from "./models.mjs";
import { report } from "./report.mjs";
import { fastest } from "./results.mjs";
import { onCpu, queryOf, selectRows } from "./rows.mjs";
import { buildSite } from "./site.mjs";

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    repeat: { type: "string", default: "3" },
    budget: { type: "string", default: "2000" },
    dist: { type: "string", default: join(ROOT, "pkg/dist") },
    limit: { type: "string", default: "60" },
    released: { type: "string" },
    skip: { type: "string", multiple: true, default: [] },
    out: { type: "string" },
    ...Object.fromEntries(
      ["list", "ours", "profile", "random-weights", "software-gpu"].map((f) => [f, { type: "boolean" }]),
    ),
  },
});

const FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
  "--no-first-run",
  "--enable-unsafe-webgpu",
  options["software-gpu"] ? "--enable-unsafe-swiftshader" : "--enable-gpu",
];
/** A page that has posted nothing by then has hung. It cuts off a slow peer itself, at `--limit`. */
const CASE_TIMEOUT_MS = 1000 * Number(options.limit) + 120_000;
const SOAK_TIMEOUT_MS = 3_600_000;
const PROCESSOR = `${cpus()[0].model}, ${cpus().length} cores`;
/** A peer's mode that took this many times its best mode's time is not run again. */
const HOPELESS = 1.5;

const launch = () => chromium.launch({ executablePath: findChromium(), args: FLAGS });

/** The adapter's name, or nothing if it is software. */
async function hardwareGpu(site) {
  const server = await serve({ mounts: { "/": site } });
  const browser = await launch();
  try {
    const page = await browser.newPage();
    await page.goto(`${server.url}index.html`);
    return await page.evaluate(async () => {
      const info = (await navigator.gpu?.requestAdapter())?.info;
      if (info?.isFallbackAdapter === false) return info.description || `${info.vendor} ${info.architecture}`;
    });
  } finally {
    await browser.close();
    await server.close();
  }
}

/** Chromium's own start-up keeps a core busy for a while. */
async function waitForIdle() {
  const busyMs = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0);
  for (let tries = 0; tries < 10; tries++) {
    const before = busyMs();
    await sleep(300);
    if (busyMs() - before < 100) return;
  }
}

let deliver;
async function receive(request, response) {
  if (request.method !== "POST") return false;
  const body = await text(request);
  response.end();
  if (request.url === "/result") deliver?.(JSON.parse(body));
  else console.error(body);
  return true;
}

async function runCase(url, item, timeoutMs) {
  const browser = await launch();
  let timer;
  try {
    const page = await browser.newPage();
    await waitForIdle();
    const posted = new Promise((resolve) => (deliver = resolve));
    page.on("crash", () => deliver({ error: "the tab crashed" }));
    timer = setTimeout(deliver, timeoutMs, { error: "no result" });
    const profile = options.profile && item.peer === "rlx" ? "&profile=1" : "";
    const extra = `&budget=${options.budget}&limit=${options.limit}${profile}`;
    await page.goto(`${url}index.html?${queryOf(item)}${extra}`, { waitUntil: "commit" });
    return { peer: item.peer, ...item, ...(await posted) };
  } finally {
    clearTimeout(timer);
    await browser.close();
  }
}

/** Gives nothing where there is no PyTorch with CUDA. */
function runTorch(item) {
  const args = [join(ROOT, "bench/host/torch_peer.py"), `${queryOf(item)}&budget=${options.budget}`, RANDOM_MODELS];
  const { status, stdout } = spawnSync(PYTHON, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  if (status !== 0) return { ...item, error: "no result" };
  return stdout.trim() ? JSON.parse(stdout) : undefined;
}

function wanted(item) {
  if (options.ours && item.peer !== "rlx" && item.peer !== "ceiling") return false;
  if (item.peer === "released" && !options.released) return false;
  return !options.skip.some((text) => queryOf(item).includes(text));
}

function worthRepeating(item, row, results) {
  const timed = results.filter(({ error }) => !error);
  const own = fastest(timed.filter((result) => queryOf(result) === queryOf(item)));
  if (!own || row.slow) return false;
  return item.peer === "rlx" || own.ms < HOPELESS * fastest(timed.filter(({ peer }) => peer === item.peer)).ms;
}

let rows = selectRows(filters);
if (!rows.length) fail(`no row matches ${filters.join(" or ")}: see \`npm run bench -- --list\``);
if (options.list) {
  console.log(rows.map(({ id }) => id).join("\n"));
  process.exit();
}
if (!existsSync(join(options.dist, "rlx.js"))) fail("run `npm run build` first");
if (options.released && !existsSync(join(options.released, "rlx.js")))
  fail(`${options.released} holds no build of Rlx`);

const site = await buildSite();
const gpu = rows.every(onCpu) ? undefined : await hardwareGpu(site);
if (!rows.every(onCpu) && !options["software-gpu"] && !gpu) {
  console.error("There is no hardware GPU, so its rows are left out. --software-gpu runs them, to check answers only.");
  rows = rows.filter(onCpu);
}
const cases = rows.flatMap((row) => row.cases).filter(wanted);
const mounts = {
  "/": site,
  "/rlx/": options.dist,
  ...(options.released && { "/released/": options.released }),
  ...(await modelMounts(cases, { randomWeights: options["random-weights"] })),
};
const server = await serve({ mounts, isolate: true, handle: receive });

const results = [];
for (const row of rows) {
  const machine = gpu && !onCpu(row) ? `${gpu} with ${PROCESSOR}` : PROCESSOR;
  const mine = [];
  for (let round = 0; round < Number(options.repeat); round++) {
    for (const item of row.cases.filter(wanted)) {
      if (round && !worthRepeating(item, row, mine)) continue;
      const posted =
        item.peer === "torch"
          ? runTorch(item)
          : await runCase(server.url, item, row.slow ? SOAK_TIMEOUT_MS : CASE_TIMEOUT_MS);
      if (!posted) continue;
      const result = { ...posted, row: row.id, machine };
      mine.push(result);
      if (options.out) appendFileSync(options.out, `${JSON.stringify(result)}\n`);
      console.error(`${queryOf(item)}: ${result.error ?? `${result.ms.toFixed(3)} ms`}`);
    }
  }
  results.push(...mine);
}
await server.close();
const table = report(results, { rows });
console.log(table.text);
process.exitCode = table.sound ? 0 : 1;
