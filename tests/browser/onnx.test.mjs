import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { build } from "esbuild";
import { EVERY_BACKEND, EVERY_BUILD, ONCE, ROOT, testSuite } from "./harness.mjs";
import { withOnnxModels } from "./models.mjs";

testSuite("onnx-operators", EVERY_BACKEND);
testSuite("onnx-models", EVERY_BACKEND);
testSuite("onnx-graphs", EVERY_BACKEND);
testSuite("onnx-quantised", EVERY_BUILD);
testSuite("onnx-files", ONCE);
testSuite("onnx-attention", ONCE, withOnnxModels);

/** The table is private, so it is bundled from its source. */
async function supportedOperators() {
  const entryPoints = [join(ROOT, "pkg/src/onnx/operators/table.ts")];
  const { outputFiles } = await build({
    entryPoints,
    bundle: true,
    format: "esm",
    external: ["../generated/*"],
    write: false,
  });
  const { OPERATORS } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
  return ["Constant", ...OPERATORS.keys()].sort();
}

test("docs/onnx.md lists exactly the supported operators, and each has a case", async () => {
  const supported = await supportedOperators();
  const [, section] = /^## Operators\n(.*?)^#/ms.exec(readFileSync(join(ROOT, "docs/onnx.md"), "utf8"));
  const rows = section.split("\n").filter((line) => line.startsWith("|"));
  const listed = rows.flatMap((row) => {
    const [, family, operators] = row.split("|");
    const domain = family.includes("com.microsoft") ? "com.microsoft." : "";
    return (operators.match(/[A-Z]\w+/g) ?? []).map((name) => domain + name);
  });
  assert.deepEqual(listed.sort(), supported);

  const read = (name) => JSON.parse(gunzipSync(readFileSync(join(ROOT, `tests/fixtures/onnx-${name}.json.gz`))));
  const cases = ["operators", "graphs", "quantised"].flatMap(read);
  assert.deepEqual([...new Set(cases.flatMap(({ op }) => op ?? []))].sort(), supported);
});
