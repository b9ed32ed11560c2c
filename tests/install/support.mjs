// Installing the package as a user does, in a folder outside the checkout, and visiting what was made with it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

export const LEARNT = [2, -1];

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "rlx-install-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Gives what the program printed. */
export async function exec(cwd, program, args, options = {}) {
  try {
    return (await promisify(execFile)(program, args, { cwd, timeout: 120_000, ...options })).stdout.trim();
  } catch (error) {
    return assert.fail(`${error.message}\n${error.stdout}${error.killed ? "\nIt did not end in time." : ""}`);
  }
}

/** A new project with app/'s files and Rlx installed from `source`. */
export async function project(source, options) {
  const folder = temporaryFolder();
  cpSync(new URL("app", import.meta.url), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name: "app", private: true, type: "module" }));
  await exec(folder, "npm", ["install", source], options);
  return folder;
}

/** Runs a module in Node, which must then exit by itself, and gives the JSON that it printed. */
export async function inNode(folder, code) {
  writeFileSync(join(folder, "script.js"), code);
  return JSON.parse(await exec(folder, process.execPath, ["script.js"]));
}

export const trainInNode = (folder, options = {}) =>
  inNode(
    folder,
    `import { train } from "./train.js"; console.log(JSON.stringify(await train(${JSON.stringify(options)})));`,
  );

/** Opens app/'s page, and checks that it trained with no error and no request to another site. */
export async function assertTrains(browser, url, threads = 1) {
  const context = await browser.newContext();
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  context.on(
    "request",
    (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
  );
  try {
    const page = await context.newPage();
    await page.goto(url);
    const result = await page
      .locator("#result:not(:empty)")
      .textContent({ timeout: 60_000 })
      .catch(() => "null");
    assert.deepEqual({ result: JSON.parse(result), faults }, { result: { weights: LEARNT, threads }, faults: [] });
  } finally {
    await context.close();
  }
}
