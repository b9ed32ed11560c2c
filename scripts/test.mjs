// `npm test -- [--no-build] [FILTER...]`. A filter is part of a suite's name: rust, wasm, or a test file's path.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { listFiles } from "./files.mjs";
import { ROOT, attempt, fail, findChromium, installPackages, run, which } from "./shell.mjs";
import { needRust, needWasmBindgen, needWasmPack } from "./toolchain.mjs";

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: { "no-build": { type: "boolean" } },
});

function rust() {
  needRust();
  return attempt("cargo", ["test", "--features", "native-gpu"]);
}

function wasm() {
  for (const need of [needRust, needWasmBindgen, needWasmPack]) need();
  const driver = process.env.CHROMEDRIVER ?? which("chromedriver") ?? fail("install chromedriver, or set CHROMEDRIVER");
  const browser = ["--headless", "--chrome", "--chromedriver", driver];
  const env = { ...process.env, RUSTFLAGS: "-Ctarget-feature=+simd128", WASM_BINDGEN_TEST_TIMEOUT: "120" };
  return attempt("wasm-pack", ["test", ...browser, "--mode", "no-install", "--lib", "--test", "api"], { env });
}

const nodeTest = (file) => () => attempt(process.execPath, ["--test", "--test-reporter=spec", file]);
const files = listFiles(join(ROOT, "tests"))
  .filter((name) => /^[^/]+\/[^/]+\.test\.mjs$/.test(name))
  .sort();
const suites = [
  ["rust", rust],
  ["wasm", wasm],
  ...files.map((name) => [`tests/${name}`, nodeTest(`tests/${name}`)]),
].filter(([name]) => !filters.length || filters.some((filter) => name.includes(filter)));
if (!suites.length) fail(`no suite matches ${filters.join(" or ")}`);

if (suites.some(([name]) => name.startsWith("tests/"))) {
  process.env.CHROMIUM = findChromium();
  installPackages();
  if (!options["no-build"]) run(process.execPath, ["scripts/build.mjs"]);
}
// One at a time: a software GPU takes every core, and side by side the suites would only time out.
const summary = suites.map(([name, passes]) => {
  console.log(`\n# ${name}`);
  const start = performance.now();
  const passed = passes();
  if (!passed) process.exitCode = 1;
  return `${passed ? "ok    " : "FAILED"} ${((performance.now() - start) / 1000).toFixed(0).padStart(4)} s  ${name}`;
});
console.log(`\n${summary.join("\n")}`);
