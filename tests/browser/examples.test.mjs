import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import ts from "typescript";
import { DIST, EVERY_BACKEND, ROOT, testSuite } from "./harness.mjs";

/** Compiles the examples strictly, against the shipped types. */
function compile(outDir) {
  const rootDir = join(ROOT, "examples");
  const files = readdirSync(rootDir).filter((name) => name.endsWith(".ts"));
  const program = ts.createProgram(
    files.map((name) => join(rootDir, name)),
    {
      strict: true,
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.ES2022,
      moduleResolution: ts.ModuleResolutionKind.Bundler,
      paths: { rlx: [join(DIST, "rlx.d.ts")] },
      types: [],
      rootDir,
      outDir,
    },
  );
  assert.equal(ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), ts.createCompilerHost({})), "");
  program.emit();
}

let compiled;
process.on("exit", () => compiled && rmSync(compiled, { recursive: true }));

testSuite("examples", EVERY_BACKEND, () => {
  if (!compiled) compile((compiled = mkdtempSync(join(tmpdir(), "rlx-examples-"))));
  return { mounts: { "/compiled/": compiled } };
});
