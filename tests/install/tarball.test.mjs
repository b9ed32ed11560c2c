// The tarball from `npm pack`, in each kind of project, with no configuration.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { readFiles } from "../../scripts/files.mjs";
import { downloadModel } from "../../scripts/models.mjs";
import { serve } from "../../scripts/serve.mjs";
import { ROOT, installPackages } from "../../scripts/shell.mjs";
import { launch } from "../browser/harness.mjs";
import { RESNET } from "../pages/site.mjs";
import { LEARNT, assertTrains, exec, inNode, project, temporaryFolder, trainInNode } from "./support.mjs";

const VITE = join(import.meta.dirname, "node_modules/vite/bin/vite.js");
const WEBPACK = join(import.meta.dirname, "node_modules/webpack/bin/webpack.js");
const TSC = join(ROOT, "node_modules/typescript/bin/tsc");

let app;
let plain;
let browser;

before(async () => {
  installPackages(import.meta.dirname);
  const folder = temporaryFolder();
  const [{ filename }] = JSON.parse(
    await exec(ROOT, "npm", ["pack", "--json", "--ignore-scripts", "--pack-destination", folder]),
  );
  const withoutRust = process.env.PATH.split(delimiter)
    .filter((path) => !existsSync(join(path, "cargo")))
    .join(delimiter);
  app = await project(join(folder, filename), { env: { ...process.env, PATH: withoutRust } });

  plain = temporaryFolder();
  cpSync(join(app, "node_modules/rlx/pkg/dist"), plain, { recursive: true });
  for (const [name, text] of readFiles(join(import.meta.dirname, "app"))) {
    writeFileSync(join(plain, name), String(text).replace('from "rlx"', 'from "./rlx.js"'));
  }
  browser = await launch();
});
after(() => browser.close());

/** In the page, in a module worker and without relaxed SIMD; on one thread, and on two where the page is isolated. */
async function assertServes(folder, { prefix = "", headers } = {}) {
  for (const isolate of [false, true]) {
    const server = await serve({ mounts: { [prefix]: folder }, isolate, headers });
    try {
      for (const query of ["", "?worker"]) await assertTrains(browser, server.url + prefix + query, isolate ? 2 : 1);
      if (isolate) await assertTrains(browser, `${server.url}${prefix}?simd`, 2);
    } finally {
      await server.close();
    }
  }
}

test("it holds the built library and no path of the machine that built it", () => {
  for (const [name, bytes] of readFiles(join(app, "node_modules/rlx"))) {
    assert.match(name, /^(pkg\/dist\/.*|package\.json|README\.md|LICENSE-\w+)$/);
    for (const path of [ROOT, ".cargo/registry", ".rustup"]) assert.ok(!bytes.includes(path), `${name} holds ${path}`);
  }
});

test("a plain script, from a sub-path", () => assertServes(plain, { prefix: "deep/down/" }));

test("under a strict content security policy", () =>
  assertServes(plain, { headers: { "Content-Security-Policy": "script-src 'self' 'wasm-unsafe-eval'" } }));

test("when the server gives .wasm the wrong type", () =>
  assertServes(plain, { headers: (path) => path.endsWith(".wasm") && { "Content-Type": "text/plain" } }));

test("Vite's build", async () => {
  await exec(app, process.execPath, [VITE, "build", "--outDir", "vite", "--base", "/shop/"]);
  await assertServes(join(app, "vite"), { prefix: "shop/" });
});

test("Vite's development server", async (t) => {
  const vite = spawn(process.execPath, [VITE, "--host", "127.0.0.1", "--port", "0"], {
    cwd: app,
    stdio: ["pipe", "pipe", 2],
  });
  t.after(() => vite.kill());
  const url = await new Promise((resolve, reject) => {
    let printed = "";
    vite.once("exit", () => reject(new Error(`Vite ended: ${printed}`)));
    vite.stdout.on("data", (text) => {
      const found = /http:\/\/127\.0\.0\.1:\d+\//.exec(stripVTControlCharacters((printed += text)));
      if (found) resolve(found[0]);
    });
  });
  for (const query of ["", "?worker"]) await assertTrains(browser, url + query);
});

test("webpack 5", async () => {
  const out = join(app, "webpack");
  mkdirSync(out);
  const args = [WEBPACK, "--mode", "production", "--entry", "./main.js", "--output-path", out, "--no-performance"];
  await exec(app, process.execPath, [...args, "--fail-on-warnings"]);
  writeFileSync(
    join(out, "index.html"),
    readFileSync(join(app, "index.html"), "utf8").replace('type="module"', "defer"),
  );
  await assertServes(out, { prefix: "shop/" });
});

test("Node trains, and then exits", async () => {
  assert.deepEqual(await trainInNode(app), { weights: LEARNT, threads: 1 });
  for (const relaxedSimd of [true, false]) {
    assert.deepEqual(await trainInNode(app, { threads: 2, relaxedSimd }), { weights: LEARNT, threads: 2 });
  }
});

test("Node loads a model from a folder", async () => {
  const folder = await downloadModel(...Object.entries(RESNET)[0]);
  const logits = await inNode(
    app,
    `
    import Rlx from "rlx";
    const model = await (await Rlx.init()).loadResNet(${JSON.stringify(folder)});
    const { data } = await model.predict({ data: new Float32Array(3 * 224 * 224), shape: [1, 3, 224, 224] });
    console.log(JSON.stringify([...data]));`,
  );
  assert.equal(logits.filter(Number.isFinite).length, 1000);
  assert.ok(Math.max(...logits) - Math.min(...logits) > 1);
});

test("importing it during server rendering starts nothing", async () => {
  const touched = await inNode(
    app,
    `
    const touched = [];
    for (const name of ["window", "self", "document", "navigator", "Worker", "fetch", "WebAssembly"]) {
      Object.defineProperty(globalThis, name, { get: () => void touched.push(name) });
    }
    const { default: Rlx } = await import("rlx");
    console.log(JSON.stringify([typeof Rlx.init, ...touched]));`,
  );
  assert.deepEqual(touched, ["function"]);

  await exec(app, process.execPath, [VITE, "build", "--ssr", "train.js", "--outDir", "server"]);
  const rendered = await inNode(
    app,
    `import { train } from "./server/train.js"; console.log(JSON.stringify(await train()));`,
  );
  assert.deepEqual(rendered.weights, LEARNT);
});

for (const [module, resolution] of [
  ["esnext", "bundler"],
  ["nodenext", "nodenext"],
]) {
  test(`strict TypeScript compiles against it, with ${resolution} resolution`, async () => {
    const strict = ["--strict", "--exactOptionalPropertyTypes", "--noEmit"];
    const target = ["--target", "es2022", "--module", module, "--moduleResolution", resolution];
    assert.equal(await exec(app, process.execPath, [TSC, ...strict, ...target, "typed.ts"]), "");
  });
}
