// The table of operations in Firefox, which run.html runs with no driver.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { serve } from "../../scripts/serve.mjs";
import { ROOT, which } from "../../scripts/shell.mjs";
import { assertPassed } from "../browser/harness.mjs";
import { temporaryFolder } from "./support.mjs";

const PREFERENCES = {
  "webgl.force-enabled": true,
  "dom.max_script_run_time": 0,
  // Keep it from calling home or opening tabs of its own.
  "network.dns.disabled": true,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "datareporting.policy.dataSubmissionEnabled": false,
  "browser.aboutwelcome.enabled": false,
  "browser.shell.checkDefaultBrowser": false,
  "termsofuse.bypassNotification": true,
};

function launch(url) {
  const firefox = process.env.FIREFOX ?? which("firefox-esr") ?? which("firefox");
  assert.ok(firefox, "Firefox was not found: install it, or set FIREFOX to its path");
  const profile = temporaryFolder();
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});`);
  writeFileSync(join(profile, "user.js"), lines.join("\n"));
  // Headless Firefox on Linux has no WebGL, so it gets a virtual display where there is one.
  const [program, ...args] = which("xvfb-run") ? ["xvfb-run", "-a", firefox] : [firefox, "--headless"];
  return spawn(program, [...args, "--no-remote", "--profile", profile, url], { stdio: "ignore", detached: true });
}

for (const backend of ["cpu", "webgl"]) {
  test(`operations in Firefox on ${backend}`, { timeout: 900_000 }, async (t) => {
    let report;
    const reported = new Promise((done) => (report = done));
    const server = await serve({
      mounts: { "/": ROOT },
      handle: ({ url }, response) =>
        url === "/result" &&
        json(response.req)
          .then(report)
          .then(() => response.end()),
    });
    t.after(() => server.close());
    const browser = launch(`${server.url}tests/browser/run.html?suite=operations&backend=${backend}`);
    const ended = once(browser, "exit");
    t.after(() => {
      if (browser.exitCode === null) process.kill(-browser.pid);
      return ended;
    });
    const summary = await Promise.race([reported, ended.then(() => undefined)]);
    assert.ok(summary, "Firefox ended before it reported");
    t.diagnostic(`${summary.browser}; ${summary.build} build; ${summary.adapter ?? backend}`);
    assertPassed(t, { ...summary, console: [] });
  });
}
