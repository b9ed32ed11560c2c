// What is built from source: the package and the crate by git URL, and a build with backends left out.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { serve } from "../../scripts/serve.mjs";
import { ROOT, TARGET } from "../../scripts/shell.mjs";
import { needRust } from "../../scripts/toolchain.mjs";
import { launch } from "../browser/harness.mjs";
import { LEARNT, exec, project, temporaryFolder, trainInNode } from "./support.mjs";

const timeout = 1_800_000;
let repository;

// A repository of the working tree as it stands, so that the test sees changes that are not yet committed.
before(async () => {
  const folder = temporaryFolder();
  const files = await exec(ROOT, "git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const name of files.split("\0"))
    if (name && existsSync(join(ROOT, name))) cpSync(join(ROOT, name), join(folder, name));
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...author, "commit", "-qm", "Snapshot"]])
    await exec(folder, "git", args);
  repository = pathToFileURL(folder).href;
});

test("npm installs it from a git URL", async () => {
  // A copy of the compiled dependencies saves minutes. The crate itself is compiled afresh, though just one of
  // the four ways, since all read the same files.
  const target = temporaryFolder();
  for (const name of ["simd", "stage"].filter((name) => existsSync(join(TARGET, name)))) {
    await exec(ROOT, "cp", ["-pR", join(TARGET, name), target]);
  }
  const env = { ...process.env, CARGO_TARGET_DIR: target, RLX_ONLY: "simd" };
  const app = await project(`git+${repository}`, { timeout, env });
  assert.deepEqual((await trainInNode(app)).weights, LEARNT);
});

test("a Rust program depends on the crate by git URL", async () => {
  needRust();
  const folder = temporaryFolder();
  cpSync(join(import.meta.dirname, "rust"), folder, { recursive: true });
  writeFileSync(
    join(folder, "Cargo.toml"),
    `
    package = { name = "consumer", version = "0.0.0", edition = "2024" }
    dependencies = { rlx = { git = "${repository}" } }
    profile = { dev = { debug = false } }`,
  );
  const printed = await exec(folder, "cargo", ["run", "--quiet", "--target-dir", join(TARGET, "consumer")], {
    timeout,
  });
  assert.equal(printed, "[0.0, 2.0]");
});

test("a build numbers its steps", () => {
  const args = ["scripts/build.mjs", "--js", "--no-types", "--out", temporaryFolder()];
  const { status, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  assert.equal(status, 0, stderr);
  assert.match(stderr, /step 1 of 2: installing npm packages[^]*step 2 of 2: bundling/);
});

test("a backend that is left out is reported as not built", async (t) => {
  const out = temporaryFolder();
  const flags = ["--no-webgpu", "--no-webgl", "--only", "simd", "--no-types", "--out", out];
  await exec(ROOT, process.execPath, ["scripts/build.mjs", ...flags], { timeout });
  const size = (folder) => statSync(join(folder, "rlx-simd.wasm")).size;
  assert.ok(size(out) < size(join(ROOT, "pkg/dist")));

  writeFileSync(join(out, "index.html"), "<!doctype html>");
  writeFileSync(
    join(out, "train.js"),
    readFileSync(new URL("app/train.js", import.meta.url), "utf8").replace('"rlx"', '"./rlx.js"'),
  );
  const [server, browser] = [await serve({ mounts: { "/": out } }), await launch()];
  t.after(() => Promise.all([server.close(), browser.close()]));
  const page = await browser.newPage();
  await page.goto(server.url);
  const found = await page.evaluate(async () => {
    const rlx = await (await import("./rlx.js")).default.init();
    const refusal = (backend) => {
      try {
        rlx.session({ backend });
      } catch ({ code, message }) {
        return [code, /not built/.test(message)];
      }
    };
    return {
      gpus: ["webgpu", "webgl"].map((backend) => [
        rlx.isAvailable(backend),
        rlx.backendInfo(backend).reason,
        refusal(backend),
      ]),
      exports: ["mlp_forward", "mlp_forward_gpu", "mlp_forward_webgl"].filter((name) => rlx.wasm[name]),
      weights: (await (await import("./train.js")).train()).weights,
    };
  });
  const missing = [false, "not built", ["unavailable", true]];
  assert.deepEqual(found, { gpus: [missing, missing], exports: ["mlp_forward"], weights: LEARNT });
});
