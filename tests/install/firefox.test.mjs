// The table of operations in Firefox, which run.html runs with no driver.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { which } from "../../scripts/shell.mjs";
import { assertPassesIn } from "./driverless.mjs";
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

function firefoxCommand() {
  const firefox = process.env.FIREFOX ?? which("firefox-esr") ?? which("firefox");
  assert.ok(firefox, "Firefox was not found: install it, or set FIREFOX to its path");
  const profile = temporaryFolder();
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});`);
  writeFileSync(join(profile, "user.js"), lines.join("\n"));
  // Headless Firefox on Linux has no WebGL, so it gets a virtual display where there is one.
  const start = which("xvfb-run") ? ["xvfb-run", "-a", firefox] : [firefox, "--headless"];
  return [...start, "--no-remote", "--profile", profile];
}

/** Chromium runs every case on WebGL2. Firefox would spend minutes compiling the same shaders again. */
const EVERY = { cpu: 1, webgl: process.env.RLX_ALL ? 1 : 4 };

for (const [backend, every] of Object.entries(EVERY)) {
  test(`operations in Firefox on ${backend}`, { timeout: 900_000 }, async (t) => {
    await assertPassesIn(t, firefoxCommand(), { suite: "operations", backend, every });
  });
}
