// `npm run conformance -- FILE`: runs a file of ONNX test cases on every backend. docs/onnx.md describes the file.
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { gunzipSync } from "node:zlib";
import { ROOT, fail, findChromium, installPackages, run } from "./shell.mjs";

const { values: options, positionals: files } = parseArgs({
  allowPositionals: true,
  options: { "no-build": { type: "boolean" }, "of-largest": { type: "string", multiple: true, default: [] } },
});
if (files.length !== 1) fail("usage: npm run conformance -- [--no-build] [--of-largest [PATTERN=]SHARE]... FILE");
const shares = options["of-largest"].map((text) => {
  const split = text.lastIndexOf("=");
  const share = Number(text.slice(split + 1));
  if (!(share > 0)) fail(`--of-largest takes a share such as 1e-4, or PATTERN=SHARE, not "${text}"`);
  return [text.slice(0, Math.max(split, 0)), share];
});
const file = resolve(process.env.INIT_CWD ?? ".", files[0]);
if (!existsSync(file)) fail(`${file} does not exist`);

function readCases() {
  try {
    const bytes = readFileSync(file);
    const text = String(file.endsWith(".gz") ? gunzipSync(bytes) : bytes);
    if (!JSON.parse(text)[0]?.model) throw new Error("it has no case with a model");
    return text;
  } catch (error) {
    return fail(`${file} is not a JSON list of cases: ${error.message}`);
  }
}

const cases = readCases();
process.env.CHROMIUM = findChromium();
installPackages();
if (!options["no-build"]) run(process.execPath, [join(ROOT, "scripts/build.mjs")]);

const { EVERY_BACKEND, isSelected, runSuite } = await import("../tests/browser/harness.mjs");
const handle = (request, response) => request.url === "/cases.json" && response.end(cases);
const query = { ofLargest: JSON.stringify(shares) };
for (const target of EVERY_BACKEND.filter(isSelected)) {
  const { passed, failures, seconds } = await runSuite("onnx-conformance", target, { handle, query });
  console.log(`${target.backend}: ${passed} of ${passed + failures.length} passed, in ${seconds} s`);
  for (const { name, message } of failures) console.log(`  ${name}: ${message}`);
  if (failures.length > 0 || passed === 0) process.exitCode = 1;
}
