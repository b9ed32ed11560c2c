import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { ROOT } from "../../scripts/shell.mjs";

test("the docs' tables and the README's chart are those of the saved results", () => {
  const { status, stderr } = spawnSync(process.execPath, ["bench/docs.mjs", "--check"], {
    cwd: ROOT,
    encoding: "utf8",
  });
  assert.equal(status, 0, stderr);
});
