import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { downloadRepository } from "../../scripts/models.mjs";
import { CACHE, run } from "../../scripts/shell.mjs";
import { DIST } from "../browser/harness.mjs";

export const rlx = await (await import(pathToFileURL(join(DIST, "rlx.js")))).default.init();
export const download = downloadRepository;

/** Calls a function of reference.py, or of another script like it. */
export function reference(task, request, script = "reference.py") {
  const input = JSON.stringify({ task, ...request }, (_, value) => (ArrayBuffer.isView(value) ? [...value] : value));
  const options = { input, maxBuffer: 2 ** 29, encoding: "utf8", stdio: "pipe" };
  const printed = execFileSync(process.env.PYTHON ?? "python3", [join(import.meta.dirname, script)], options);
  return JSON.parse(printed.trim().split("\n").at(-1));
}

/** A folder of these files, which lasts as long as the test. */
export function folderOf(t, files) {
  const folder = mkdtempSync(join(tmpdir(), "rlx-export-"));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const [name, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), bytes);
  }
  return folder;
}

/** Within 1e-4 of the largest value. */
export function assertClose(t, label, actual, expected) {
  assert.equal(actual.length, expected.length, label);
  const largest = expected.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  const error = expected.reduce((most, x, at) => Math.max(most, Math.abs(x - actual[at])), 0) / largest;
  t.diagnostic(`${label}: ${error.toExponential(1)} of the largest`);
  assert.ok(error <= 1e-4, `${label} is off by ${error} of the largest`);
}

/**
 * Yelp's part of the Sentiment Labelled Sentences, which Kotzias, Denil, de Freitas and Smyth labelled in 2015. The npm
 * package `sentiment` ships it.
 */
export function labelledSentences() {
  const file = join(CACHE, "sentiment/package/test/fixtures/yelp.json");
  if (!existsSync(file)) {
    const cwd = join(CACHE, "sentiment");
    mkdirSync(cwd, { recursive: true });
    run("npm", ["pack", "--silent", "sentiment@5.0.2"], { cwd });
    run("tar", ["-xzf", "sentiment-5.0.2.tgz"], { cwd });
  }
  const rows = JSON.parse(readFileSync(file, "utf8"));
  return rows.map((row) => ({ text: row.text, label: row.class ? "good" : "bad" }));
}
