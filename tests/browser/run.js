// Runs suites in any browser, with no driver, and POSTs one JSON summary to /result.
//
//   run.html?suite=operations,vision&backend=webgpu[&filter=REGEX][&every=N][&build=simd][&threads=2]
//           [&timeout=SECONDS][&all]
//
// A suite is a module in suites/ whose default export takes `(test, context)` and calls `test(name, body)`.
// What a body returns is kept in the summary's `figures`.
const query = new URLSearchParams(location.search);
const backend = query.get("backend") ?? "cpu";
const summary = { suite: query.get("suite"), backend, passed: 0, failures: [], figures: {}, slowest: [] };

function log(line) {
  document.getElementById("log").append(`${line}\n`);
}

function fail(name, error) {
  const message = error instanceof Error ? `${error.code ?? error.name}: ${error.message}` : String(error);
  const where = error?.stack?.match(/suites\/[\w/-]+\.js:\d+/)?.[0];
  summary.failures.push({ name, message: message.slice(0, 1500), where });
  log(`FAILED ${name}\n  ${message}`);
}

async function withDeadline(body, seconds) {
  let timer;
  const late = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no result within ${seconds} s`)), seconds * 1000);
  });
  try {
    return await Promise.race([body(), late]);
  } finally {
    clearTimeout(timer);
  }
}

async function start() {
  const { Rlx, RlxError } = await import("rlx");
  const options = {};
  if (query.get("build") === "simd") options.relaxedSimd = false;
  if (query.has("threads")) options.threads = Number(query.get("threads"));
  const rlx = await Rlx.init(options);
  const { available, adapter, software, reason } = rlx.backendInfo(backend);
  Object.assign(summary, { adapter, software, build: rlx.build, threads: rlx.threads, browser: navigator.userAgent });
  if (!available) throw new Error(`${backend} is not available: ${reason}`);
  return { Rlx, RlxError, rlx, backend, query };
}

async function runSuite(suite, context) {
  const cases = [];
  const { default: define } = await import(`./suites/${suite}.js`);
  await define((name, body) => cases.push({ name, body }), context);
  const filter = new RegExp(query.get("filter") ?? "");
  const every = Number(query.get("every") ?? 1);
  for (const { name, body } of cases.filter(({ name }, at) => filter.test(name) && at % every === 0)) {
    console.debug(name);
    const started = performance.now();
    try {
      const figure = await withDeadline(body, Number(query.get("timeout") ?? 600));
      if (figure !== undefined) summary.figures[name] = figure;
      summary.passed += 1;
    } catch (error) {
      fail(name, error);
    }
    summary.slowest.push([name, Math.round(performance.now() - started)]);
  }
}

addEventListener("unhandledrejection", (event) => fail("an unhandled rejection", event.reason));
addEventListener("error", (event) => fail("an uncaught error", event.error ?? event.message));
try {
  const context = await start();
  for (const suite of query.get("suite").split(",")) await runSuite(suite, context);
} catch (error) {
  fail("set-up", error);
}
summary.slowest = summary.slowest.sort((a, b) => b[1] - a[1]).slice(0, 5);
summary.seconds = Math.round(performance.now() / 100) / 10;
log(JSON.stringify({ ...summary, failures: summary.failures.length }, null, 2));
await fetch("/result", { method: "POST", body: JSON.stringify(summary) });
