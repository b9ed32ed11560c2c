import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pictures } from "./pictures.mjs";
import {
  RESNET,
  alerts,
  choose,
  drop,
  file,
  idle,
  loseDevice,
  press,
  status,
  statusMatches,
  stop,
  stopStuckWorker,
  useSite,
} from "./site.mjs";

const open = useSite(RESNET);
/** What version 1 of the page stored in the browser, and the metadata of the weights that it handed out. */
const VERSION_1 = JSON.parse(readFileSync(new URL("fixtures/teach-v1.json", import.meta.url), "utf8"));

const card = (page, i) => page.locator(".class").nth(i);
const classes = (page) =>
  page
    .locator(".class")
    .evaluateAll((cards) =>
      cards.map((view) => [view.querySelector("input").value, view.querySelectorAll("img").length]),
    );

async function reload(page) {
  await page.reload();
  await idle(page);
}

async function addTwoClasses(page, each) {
  for (const [i, kind] of ["discs", "stripes"].entries()) {
    await card(page, i).getByLabel("Class name").fill(kind);
    await choose(card(page, i), "Pictures", await pictures(page, kind, each));
  }
}

async function assertTellsApart(page) {
  await choose(page, "Choose pictures", [
    ...(await pictures(page, "discs", 2, 50)),
    ...(await pictures(page, "stripes", 2, 50)),
  ]);
  assert.deepEqual((await page.locator(".guess h3").allTextContents()).slice(0, 4), [
    "stripes",
    "stripes",
    "discs",
    "discs",
  ]);
}

function store(page, records) {
  return page.evaluate(async (records) => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const table = (await done(indexedDB.open("rlx-teach"))).transaction("records", "readwrite").objectStore("records");
    const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
    table.clear();
    for (const [key, value] of Object.entries(records)) {
      for (const field of ["blob", "file"]) if (value[field]) value[field] = blobOf(value[field]);
      table.put(value, key);
    }
    return done(table.count());
  }, records);
}

test("learns two classes, survives a reload, and its weights load in another browser", async (t) => {
  const page = await open(t, "teach");
  await press(page, "Train");
  assert.match((await alerts(page))[0], /“Class 1” has no pictures/);
  await page.getByRole("button", { name: "Dismiss" }).click();

  await addTwoClasses(page, 5);
  await drop(card(page, 0), [file("broken.jpg", "not a picture"), ...(await pictures(page, "discs", 2, 10))]);
  assert.match((await alerts(page))[0], /Skipped 1 file.*broken\.jpg/);
  await card(page, 0).getByRole("button", { name: "Remove discs-0.png" }).click();
  await page.fill("#epochs", "25");
  await press(page, "Train");
  assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);
  await assertTellsApart(page);

  await reload(page);
  assert.deepEqual(await classes(page), [
    ["discs", 6],
    ["stripes", 5],
  ]);
  assert.equal(await page.inputValue("#epochs"), "25");
  await assertTellsApart(page);

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const weights = readFileSync(await download.path());
  const header = JSON.parse(weights.subarray(8, 8 + weights.readUInt32LE(0)));
  assert.deepEqual(header.__metadata__, VERSION_1.metadata);
  assert.deepEqual(header["fc.weight"].shape, [2, 512]);

  const other = await open(t, "teach");
  await choose(other, "Load weights", await download.path());
  assert.equal(await other.textContent("#classifier"), "This classifier knows discs and stripes.");
  await choose(other, "Load weights", file("cut.safetensors", weights.subarray(0, 100_000)));
  assert.match((await alerts(other))[0], /^cut.safetensors was not loaded: /);
  const tried = await pictures(other, "discs", 1);
  await stopStuckWorker(other, () => drop(other.locator("#try"), tried, { wait: false }));
  await assertTellsApart(other);
});

test("fine-tunes the last stage, and can be stopped", async (t) => {
  const page = await open(t, "teach");
  await addTwoClasses(page, 4);
  await page.selectOption("#scope", "stage");
  await page.click("#run");
  await statusMatches(page, /Epoch 2/);
  await press(page, "Stop");
  assert.deepEqual([await status(page), await page.isDisabled("#download")], ["Stopped.", true]);
  await press(page, "Train");
  assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);
  await assertTellsApart(page);
});

test("offers to go on after a lost device", async (t) => {
  const page = await open(t, "teach");
  await addTwoClasses(page, 3);
  await page.selectOption("#backend", "webgpu");
  await loseDevice(page, "webgpu");
  await press(page, "Train");
  assert.match((await alerts(page))[0], /GPU device was lost.*pictures are kept/);
  await page.selectOption("#backend", "cpu");
  await press(page, "Try again");
  assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);
});

test("takes classes from a folder, and pictures from the camera", async (t) => {
  const page = await open(t, "teach");
  const folder = mkdtempSync(join(tmpdir(), "rlx-pictures-"));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const kind of ["discs", "stripes"]) {
    mkdirSync(join(folder, kind));
    for (const { name, buffer } of [...(await pictures(page, kind, 2)), file(".DS_Store", "x")]) {
      writeFileSync(join(folder, kind, name), buffer);
    }
  }
  await choose(page, "Add a folder of classes", folder);
  await card(page, 1).getByRole("button", { name: "Camera" }).click();
  await page.waitForFunction(() => document.querySelector("video").readyState >= 2);
  await page.click("#shoot");
  await page.getByText("1 picture taken").waitFor();
  await page.keyboard.press("Escape");
  assert.deepEqual(await alerts(page), []);
  await reload(page);
  assert.deepEqual(await classes(page), [
    ["discs", 2],
    ["stripes", 3],
  ]);
});

test("reads what version 1 stored, and leaves a later version's records alone", async (t) => {
  const page = await open(t, "teach");
  await store(page, VERSION_1.records);
  await reload(page);
  assert.deepEqual(await classes(page), [
    ["discs", 1],
    ["stripes", 0],
  ]);
  assert.deepEqual([await page.inputValue("#scope"), await page.inputValue("#epochs")], ["stage", "7"]);
  assert.equal(await page.textContent("#classifier"), "This classifier knows discs and stripes.");

  await store(page, { ...VERSION_1.records, version: 2 });
  for (let visits = 0; visits < 2; visits++) {
    await reload(page);
    assert.match((await alerts(page))[0], /not being saved.*version 2/);
    await card(page, 0).getByLabel("Class name").fill("changed");
  }
});

test("Stop ends the adding of pictures, and keeps those that were added", async (t) => {
  const page = await open(t, "teach");
  await page.evaluate(() => {
    const decode = createImageBitmap;
    window.createImageBitmap = (source, options) =>
      source.name === "discs-2.png" ? new Promise(() => {}) : decode(source, options);
  });
  await drop(card(page, 0), await pictures(page, "discs", 4), { wait: false });
  await statusMatches(page, /2 of 4/);
  await stop(page);
  await reload(page);
  assert.deepEqual((await classes(page))[0], ["Class 1", 2]);
});
