// Runs every JavaScript and HTML sample in the README and docs/ in Chromium. Rust's are doctests.
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { serve } from "../../scripts/serve.mjs";
import { DIST, ROOT, launch } from "../browser/harness.mjs";
import { downloadQuantisedMiniLm, withModels } from "../browser/models.mjs";

const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)]
  .filter((name) => name.endsWith(".md"))
  .map((name) => [name, readFileSync(join(ROOT, name), "utf8")]);
const IMPORT_MAP = `<script type="importmap">{ "imports": { "rlx": "./rlx.js" } }</script>`;

let browser, models, hub, site, html;
before(async () => {
  await downloadQuantisedMiniLm();
  models = (await withModels()).mounts["/models/"];
  const cors = () => ({ "access-control-allow-origin": "*" });
  hub = await serve({ mounts: { "/": models }, headers: cors });
  site = await serve({
    mounts: { "/": DIST, "/tests/": join(ROOT, "tests"), "/models/": join(ROOT, "tests/fixtures/onnx") },
    handle: ({ url }, response) => url === "/" && response.setHeader("content-type", "text/html").end(html),
  });
  browser = await launch();
});
after(() => Promise.all([browser.close(), hub.close(), site.close()]));

/** Large models, and the small random one of tests/fixtures/hub-tasks.json that stands in for each. */
const STAND_INS = {
  "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "classify: one of three",
  "cross-encoder/ms-marco-MiniLM-L6-v2": "classify: one score",
  "dslim/bert-base-NER": "entities: bert",
  "google/vit-base-patch16-224": "pictures: ViT",
};

/** Sends the hub's requests to the copies that the tests keep. A tiny random Llama stands in for the chat model. */
function useLocalHub([url, standIns]) {
  const { fetch } = globalThis;
  globalThis.fetch = async (target, options) => {
    const [, id, name] = /^https:\/\/huggingface\.co\/(.*)\/resolve\/main\/(.*)/.exec(target) ?? [];
    if (id === "HuggingFaceTB/SmolLM2-135M-Instruct") return fetch(`/tests/fixtures/language/llama/${name}`);
    if (!standIns[id]) return fetch(id ? `${url}${id}/${name}` : target, options);
    const { filesOf, tasks } = await import("/tests/browser/support/tiny-hub.js");
    const file = filesOf(tasks[standIns[id]].info)[name];
    return new Response(file, { status: file ? 200 : 404 });
  };
}

async function run(language, code) {
  const script = language === "html" ? code : `${IMPORT_MAP}<script type="module">${code}</script>`;
  html = script.replace(/<\/script>\s*$/, "\nglobalThis.finished = true;</script>");
  const context = await browser.newContext();
  try {
    const page = await context.newPage();
    const failed = new Promise((_, reject) => page.on("pageerror", reject));
    const printed = [];
    page.on("console", (message) => message.type() === "log" && printed.push(message.text()));
    await page.addInitScript(useLocalHub, [hub.url, STAND_INS]);
    await page.goto(site.url, { waitUntil: "commit" });
    await Promise.race([failed, page.waitForFunction("globalThis.finished", undefined, { timeout: 120_000 })]);
    assert.ok(printed.length > 0, "the sample printed nothing");
    assert.doesNotMatch(printed.join("\n"), /NaN|undefined/);
  } finally {
    await context.close();
  }
}

for (const [name, text] of PAGES) {
  for (const { 1: language, 2: code, index } of text.matchAll(/^```(\w*)\n(.*?)^```/gms)) {
    if (language === "sh" || (language === "rust" && name === "docs/rust.md")) continue;
    test(`the sample at ${name}:${text.slice(0, index).split("\n").length}`, () => {
      assert.match(language, /^(js|html)$/, "no test runs samples in this language");
      return run(language, code);
    });
  }
}

test("every relative link leads to a file", () => {
  const links = PAGES.flatMap(([name, text]) =>
    [...text.matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, path]) => join(dirname(name), path)),
  );
  assert.deepEqual(
    links.filter((path) => !existsSync(join(ROOT, path))),
    [],
  );
});

test("the reference names every operation", async () => {
  const [{ Graph, Value }, reference] = [await import("rlx"), new Map(PAGES).get("docs/api.md")];
  const methods = [Graph, Value].flatMap(({ prototype }) => Object.getOwnPropertyNames(prototype));
  assert.deepEqual(
    methods.filter((name) => name !== "constructor" && !new RegExp(`\`${name}[\`(]`).test(reference)),
    [],
  );
});

test("the annotated listing is what explain gives", async () => {
  const rlx = await (await import("rlx")).default.init();
  const model = rlx.model((x, nn) => nn.linear("fc", x, 4).relu(), { input: [3], backend: "cpu" });
  const zeros = (width) => ({ data: new Float32Array(8 * width), shape: [8, width] });
  const listing = model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.1 }).explain(zeros(3), zeros(4));
  const [block] = new Map(PAGES).get("docs/architecture.md").match(/^ {4}\d+ kernels.*?\n\n/ms);
  const lines = block.trim().split(/\n +/);
  const shown = lines.filter((line) => !line.startsWith("#"));
  assert.deepEqual(listing.split("\n").slice(0, shown.length), shown);
});
