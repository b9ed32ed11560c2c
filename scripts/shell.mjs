// What the scripts share: folders, running programs, and failing in one line. It imports no npm package.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";

export const ROOT = dirname(import.meta.dirname);
export const CACHE = process.env.RLX_CACHE ?? join(homedir(), ".cache", "rlx");
export const TARGET = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");

export function fail(message) {
  console.error(`rlx: ${message}`);
  process.exit(1);
}

/** The full path of a program on PATH, or undefined. */
export function which(name, path = process.env.PATH) {
  const names = process.platform === "win32" ? [`${name}.exe`, `${name}.cmd`] : [name];
  return path
    .split(delimiter)
    .flatMap((folder) => names.map((file) => join(folder, file)))
    .find(existsSync);
}

/** Runs a program in the checkout, showing its output, and says whether it succeeded. */
export function attempt(program, args, options = {}) {
  const shell = process.platform === "win32" && program === "npm";
  return spawnSync(program, args, { cwd: ROOT, stdio: "inherit", shell, ...options }).status === 0;
}

const commandFailed = (program, args) => fail(`\`${[program, ...args].join(" ").slice(0, 200)}\` failed`);

export function run(program, args, options) {
  if (!attempt(program, args, options)) commandFailed(program, args);
}

/** Like `run`, but other programs can run meanwhile. If one of them fails, this one is stopped. */
export async function runAsync(program, args, options) {
  const child = spawn(program, args, { cwd: ROOT, stdio: ["ignore", 2, 2], ...options });
  const stop = () => child.kill();
  process.on("exit", stop);
  const [status] = await once(child, "close").catch((error) => fail(`cannot run ${program}: ${error.message}`));
  process.off("exit", stop);
  if (status !== 0) commandFailed(program, args);
}

/** Announces each `[title, work]` by its number, and does it. */
export async function runSteps(steps) {
  for (const [index, [title, work]] of steps.entries()) {
    console.error(`rlx: step ${index + 1} of ${steps.length}: ${title}`);
    await work();
  }
}

const activities = new Set();
let reminder;

/** Waits for quiet `work`. Every 15 seconds meanwhile, one line names all such work that is under way. */
export async function announce(activity, work) {
  const remind = () => console.error(`rlx:   ${[...activities].join(", ")} (${Math.round(process.uptime())} s so far)`);
  reminder ??= setInterval(() => activities.size && remind(), 15_000).unref();
  activities.add(activity);
  try {
    return await work;
  } finally {
    activities.delete(activity);
  }
}

/** What a program prints, or undefined if it is missing or fails. */
export function output(program, args, options = {}) {
  const result = spawnSync(program, args, { cwd: ROOT, encoding: "utf8", ...options });
  return result.status === 0 ? result.stdout.trim() : undefined;
}

/** Installs a folder's npm packages if they are missing or older than its lock file. */
export function installPackages(folder = ROOT) {
  const changed = (file) => statSync(join(folder, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changed("node_modules/.package-lock.json") >= changed("package-lock.json")) return;
  run("npm", ["install", "--ignore-scripts", "--no-save", "--loglevel=error"], { cwd: folder });
}

export function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome", "chrome"];
  const found = process.env.CHROMIUM ?? names.map((name) => which(name)).find(Boolean);
  return found ?? fail("install Chromium, or set CHROMIUM to the browser's executable");
}
