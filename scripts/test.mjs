// `npm test -- [--no-build] [FILTER...]`. A filter is part of a suite's name: rust, wasm, or a test file's path.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { listFiles } from "./files.mjs";
import { ROOT, fail, findChromium, installPackages, run, which } from "./shell.mjs";
import { needRust, needTestRunner, needWasmPack } from "./toolchain.mjs";

/** A software GPU spends most of its time compiling shaders on one core, so two suites fit side by side. */
const LANES = Math.min(availableParallelism(), 2);

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: { "no-build": { type: "boolean" } },
});

function rust() {
  needRust();
  return ["cargo", ["test", "--features", "native-gpu"]];
}

function wasm() {
  for (const need of [needRust, needTestRunner, needWasmPack]) need();
  const driver = process.env.CHROMEDRIVER ?? which("chromedriver") ?? fail("install chromedriver, or set CHROMEDRIVER");
  const browser = ["--headless", "--chrome", "--chromedriver", driver];
  const env = { RUSTFLAGS: "-Ctarget-feature=+simd128", WASM_BINDGEN_TEST_TIMEOUT: "300" };
  return ["wasm-pack", ["test", ...browser, "--mode", "no-install", "--lib", "--test", "api"], env];
}

const nodeTest = (file) => () => [process.execPath, ["--test", "--test-reporter=spec", file]];
const files = listFiles(join(ROOT, "tests"))
  .filter((name) => /^[^/]+\/[^/]+\.test\.mjs$/.test(name))
  .sort();
const suites = [["rust", rust], ["wasm", wasm], ...files.map((name) => [`tests/${name}`, nodeTest(`tests/${name}`)])]
  .filter(([name]) => !filters.length || filters.some((filter) => name.includes(filter)))
  .map(([name, command]) => ({ name, command: command() }));
if (!suites.length) fail(`no suite matches ${filters.join(" or ")}`);

if (suites.some(({ name }) => name.startsWith("tests/"))) {
  process.env.CHROMIUM = findChromium();
  installPackages();
  if (!options["no-build"]) run(process.execPath, ["scripts/build.mjs"]);
}

/** Prints the suite's output in one piece, and gives its line of the summary. */
async function runSuite({ name, command: [program, args, env] }) {
  const [start, output] = [performance.now(), []];
  const child = spawn(program, args, { cwd: ROOT, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (bytes) => output.push(bytes));
  const [status] = await once(child, "close");
  console.log(`\n# ${name}\n${Buffer.concat(output)}`);
  if (status !== 0) process.exitCode = 1;
  return `${status === 0 ? "ok    " : "FAILED"} ${((performance.now() - start) / 1000).toFixed(0).padStart(4)} s  ${name}`;
}

/** Suites that use cargo take turns, and so do those that build the site. */
const groupOf = (name) =>
  /^(rust|wasm)$|\/(source|native)\./.test(name) ? "cargo" : name.startsWith("tests/pages") ? "site" : name;
/** The longest go first, so that the lanes end together. */
const LONGEST = [
  "cargo",
  "browser/operations",
  "firefox",
  "pretrained",
  "site",
  "faults",
  "browser/onnx",
  "training",
  "model-system",
  "browser/adapters",
  "browser/language.test",
  "examples",
];
function rankOf(group) {
  const rank = LONGEST.findIndex((part) => group.includes(part));
  return rank < 0 ? LONGEST.length : rank;
}
const groups = [...new Set(suites.map(({ name }) => groupOf(name)))].sort((a, b) => rankOf(a) - rankOf(b));
const summary = [];
async function lane() {
  for (let group; (group = groups.shift());) {
    for (const suite of suites.filter(({ name }) => groupOf(name) === group)) summary.push(await runSuite(suite));
  }
}
await Promise.all(Array.from({ length: LANES }, lane));
console.log(`\n${summary.join("\n")}`);
