// Runs tests/browser/run.html in a browser that has no driver: the page posts its summary to the server.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { json } from "node:stream/consumers";
import { serve } from "../../scripts/serve.mjs";
import { ROOT } from "../../scripts/shell.mjs";
import { assertPassed } from "../browser/harness.mjs";

/**
 * Checks that the cases passed, and gives the page's summary.
 * @param {string[]} command The browser and its arguments, to which the page's address is added.
 * @param {object} query run.html's settings.
 */
export async function assertPassesIn(t, [program, ...args], query, { isolate = false, env = {} } = {}) {
  let report;
  const reported = new Promise((done) => (report = done));
  const server = await serve({
    mounts: { "/": ROOT },
    isolate,
    async handle(request, response) {
      if (request.url !== "/result") return false;
      report(await json(request));
      return response.end();
    },
  });
  t.after(() => server.close());

  const url = `${server.url}tests/browser/run.html?${new URLSearchParams(query)}`;
  const browser = spawn(program, [...args, url], { stdio: "ignore", detached: true, env: { ...process.env, ...env } });
  const ended = once(browser, "exit");
  t.after(() => {
    if (browser.exitCode === null) process.kill(-browser.pid);
    return ended;
  });
  const summary = await Promise.race([reported, ended.then(() => undefined)]);
  assert.ok(summary, "the browser ended before it reported");
  t.diagnostic(`${summary.browser}; ${summary.build} build; ${summary.adapter}`);
  assertPassed(t, { ...summary, console: [] });
  return summary;
}
