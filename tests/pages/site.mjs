// Opens the built site in Chromium as a user would meet it: from a sub-path, with the hub replaced by local files.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before } from "node:test";
import { chromium } from "playwright-core";
import { downloadModel } from "../../scripts/models.mjs";
import { serve } from "../../scripts/serve.mjs";
import { TARGET, findChromium } from "../../scripts/shell.mjs";
import { buildSite } from "../../scripts/site.mjs";

const PATIENCE_MS = 240_000;
const FLAGS = [
  "--enable-unsafe-webgpu",
  "--enable-unsafe-swiftshader",
  "--disable-gpu-watchdog",
  "--use-fake-device-for-media-stream",
  "--use-fake-ui-for-media-stream",
];

export const MINILM = {
  "sentence-transformers/all-MiniLM-L6-v2": [
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
  ],
};
export const QUANTISED_MINILM = {
  "Xenova/all-MiniLM-L6-v2": ["config.json", "onnx/model_quantized.onnx", "tokenizer.json", "tokenizer_config.json"],
};
export const RESNET = { "timm/resnet18.a1_in1k": ["config.json", "model.safetensors"] };

export async function startSite(models = {}) {
  const mounts = { "/some/where/": await buildSite(join(TARGET, "site")) };
  for (const [id, files] of Object.entries(models)) mounts[`/hub/${id}/resolve/main/`] = await downloadModel(id, files);
  const server = await serve({ mounts, isolate: true });
  const browser = await chromium.launch({ executablePath: findChromium(), args: FLAGS });
  return { browser, url: `${server.url}some/where/`, close: () => Promise.all([browser.close(), server.close()]) };
}

/** Gives `open(t, page, options)`. The test fails if the page throws or asks another site for anything. */
export function useSite(models) {
  let site;
  before(async () => (site = await startSite(models)));
  after(() => site.close());
  return async (t, name, { query = "hub=/hub", beforeLoad, ...options } = {}) => {
    const context = await site.browser.newContext(options);
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().message));
    context.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(site.url).origin) faults.push(`asked for ${request.url()}`);
    });
    t.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    const page = await context.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    await beforeLoad?.(page, site.url);
    await page.goto(`${site.url}${name}.html?${query}`);
    if (name !== "index") await idle(page);
    return page;
  };
}

/** A locator would notice up to half a second late, at every job of every test. */
export const idle = (page) =>
  page.waitForFunction(() => document.body?.dataset.state === "idle", null, { polling: 20 });
export const alerts = (page) => page.locator("#alerts p").allTextContents();
export const status = (page) => page.textContent("#status");
/** Looks at every frame. A locator looks only twice a second, and a short run's status can come and go in between. */
export const statusMatches = (page, pattern) =>
  page.waitForFunction((wanted) => wanted.test(document.querySelector("#status").textContent), pattern);

/** Presses a button and waits for the job that it starts. */
export async function press(scope, name) {
  await scope.getByRole("button", { name, exact: typeof name === "string" }).click();
  await idle(scope.page?.() ?? scope);
}

/** Presses a button, answers its file dialog, and waits for the job. `files` are paths or Playwright's payloads. */
export async function choose(scope, name, files) {
  const page = scope.page?.() ?? scope;
  const dialog = page.waitForEvent("filechooser");
  await scope.getByRole("button", { name, exact: true }).click();
  await page.evaluate(() => delete document.body.dataset.state);
  await (await dialog).setFiles(files);
  await idle(page);
}

export const file = (name, contents) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) });

/** Drops files, and by default waits for the job. */
export async function drop(target, files, { wait = true } = {}) {
  const page = target.page();
  const dataTransfer = await page.evaluateHandle(
    (items) => {
      const transfer = new DataTransfer();
      for (const [name, bytes] of items) transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    },
    files.map(({ name, buffer }) => [name, [...buffer]]),
  );
  if (wait) await page.evaluate(() => delete document.body.dataset.state);
  await target.dispatchEvent("drop", { dataTransfer });
  if (wait) await idle(page);
}

export async function tick(page, backends) {
  for (const box of await page.locator("#backends input").all()) {
    await box.setChecked(backends.includes(await box.getAttribute("value")));
  }
}

/** The results table, as each backend's cells by column heading. A failure's cell is named "problem". */
export function results(page) {
  return page
    .locator("#results tbody tr")
    .evaluateAll((rows) =>
      Object.fromEntries(
        rows.map(({ cells: [head, ...cells] }) => [
          head.querySelector(".series").textContent,
          Object.fromEntries(cells.map((cell) => [cell.dataset.label ?? "problem", cell.textContent])),
        ]),
      ),
    );
}

export const workerOf = (page) => page.workers().findLast((worker) => !worker.url().includes("rlx-worker"));

/** Presses Stop, and checks that the job ends as stopped. */
export async function stop(page) {
  await page.click("#stop");
  await idle(page);
  assert.equal(await status(page), "Stopped.");
}

/** Calls `begin`, lets the page's worker get stuck for good at a later call, and presses Stop. */
export async function stopStuckWorker(page, begin, calls = 1) {
  const worker = workerOf(page);
  await worker.evaluate((calls) => {
    addEventListener("message", () => {
      if (--calls > 0) return;
      console.log("stuck");
      for (;;);
    });
  }, calls);
  await Promise.all([page.waitForEvent("console", (message) => message.text() === "stuck"), begin()]);
  await stop(page);
}

/** Leaves the next request for `url` unanswered. Calls `begin`, and waits for that request. */
export async function stall(page, url, begin) {
  let onRequest;
  const requested = new Promise((resolve) => (onRequest = resolve));
  await page.context().route(url, () => onRequest(), { times: 1 });
  await begin();
  await requested;
}

/** Makes the page's worker lose its GPU device at a later compute pass (WebGPU) or draw (WebGL2). */
export function loseDevice(page, backend, calls = 1) {
  return workerOf(page).evaluate(
    ([backend, calls]) => {
      // Not at any submit: `Rlx.init` tries the device with an empty one, and would quietly replace it.
      const devices = new WeakMap();
      const { createCommandEncoder } = GPUDevice.prototype;
      GPUDevice.prototype.createCommandEncoder = function (...args) {
        const encoder = createCommandEncoder.apply(this, args);
        devices.set(encoder, this);
        return encoder;
      };
      const [prototype, name, lose] = {
        webgpu: [GPUCommandEncoder.prototype, "beginComputePass", (encoder) => devices.get(encoder).destroy()],
        webgl: [
          WebGL2RenderingContext.prototype,
          "drawArrays",
          (gl) => gl.getExtension("WEBGL_lose_context").loseContext(),
        ],
      }[backend];
      const original = prototype[name];
      prototype[name] = function (...args) {
        if (--calls === 0) lose(this);
        return original.apply(this, args);
      };
    },
    [backend, calls],
  );
}
