import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { crops, pictures } from "./pictures.mjs";
import {
  RESNET,
  alerts,
  choose,
  drop,
  file,
  loseDevice,
  press,
  status,
  statusMatches,
  stop,
  stopStuckWorker,
  useSite,
} from "./site.mjs";
import { SMALL_PICTURES, addTwoClasses, answer, card, classes, reload, store, storedBy } from "./teach.mjs";

const open = useSite(RESNET);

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

async function downloadWeights(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  const weights = readFileSync(await download.path());
  const start = 8 + weights.readUInt32LE(0);
  const header = JSON.parse(weights.subarray(8, start));
  const bytesOf = (name) => weights.subarray(...header[name].data_offsets.map((offset) => start + offset));
  return { path: await download.path(), weights, header, bytesOf };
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

  const { path, weights, header } = await downloadWeights(page);
  assert.deepEqual(header.__metadata__, storedBy(1).metadata);
  assert.deepEqual(header["fc.weight"].shape, [2, 512]);

  assert.ok(await page.isHidden("#outdated"));
  await card(page, 0).getByLabel("Class name").fill("rounds");
  assert.ok(await page.isVisible("#outdated"));
  await card(page, 0).getByLabel("Class name").fill("discs");
  assert.ok(await page.isHidden("#outdated"));
  await card(page, 0).getByRole("button", { name: "Remove discs-1.png" }).click();
  assert.ok(await page.isVisible("#outdated"));

  const other = await open(t, "teach");
  const { classifier } = storedBy(1).records;
  await store(other, { classifier: { ...classifier, classes: ["cats", "dogs"] } });
  await reload(other);
  const [question] = await Promise.all([answer(other, false), choose(other, "Load weights", path)]);
  assert.match(question, /^Replace the classifier that knows cats and dogs\?/);
  assert.equal(await other.textContent("#classifier"), "This classifier knows cats and dogs.");
  await Promise.all([answer(other, true), choose(other, "Load weights", path)]);
  assert.equal(await other.textContent("#classifier"), "This classifier knows discs and stripes.");
  await choose(other, "Load weights", file("cut.safetensors", weights.subarray(0, 100_000)));
  assert.match((await alerts(other))[0], /^cut.safetensors was not loaded: /);
  const tried = await pictures(other, "discs", 1);
  await stopStuckWorker(other, () => drop(other.locator("#try"), tried, { wait: false }));
  await assertTellsApart(other);
});

test("more layers do no worse than the last alone on nine photographs, and can be stopped", async (t) => {
  const page = await open(t, "teach", { ...SMALL_PICTURES, viewport: { width: 340, height: 700 } });
  const photos = ["chelsea", "coffee", "rocket"];
  const nameOf = (photo) => photo.repeat(10);
  const tried = [];
  await press(page, "Add a class");
  for (const [i, photo] of photos.entries()) {
    await card(page, i).getByLabel("Class name").fill(nameOf(photo));
    await choose(card(page, i), "Pictures", await crops(page, photo, 3));
    tried.push(...(await crops(page, photo, 8, 10)));
  }
  await page.selectOption("#scope", "stage");
  await page.fill("#epochs", "1000");
  await page.click("#run");
  await statusMatches(page, /Epoch/);
  await stop(page);
  assert.ok(await page.isDisabled("#download"));

  const outcomes = {};
  for (const scope of ["head", "stage", "all"]) {
    await page.selectOption("#scope", scope);
    await press(page, "Train");
    assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);
    await choose(page, "Choose pictures", tried);
    const answers = (await page.locator(".guess h3").allTextContents()).reverse();
    assert.deepEqual(
      answers,
      photos.flatMap((photo) => Array(8).fill(nameOf(photo))),
      scope,
    );
    const chances = await page.locator(".guess .bar:first-child > :last-child").allTextContents();
    const sureness = chances.reduce((sum, text) => sum + parseFloat(text), 0) / chances.length;
    outcomes[scope] = { sureness, ...(await downloadWeights(page)) };
    t.diagnostic(`${scope}: ${sureness.toFixed(1)}% sure`);
    // The page rounds each chance to a whole percent.
    assert.ok(sureness >= outcomes.head.sureness - 1, scope);
  }
  const watched = ["conv1.weight", "layer4.1.conv2.weight", "bn1.running_mean", "layer4.0.downsample.1.running_var"];
  const changedBy = (scope) =>
    watched.filter((name) => !outcomes[scope].bytesOf(name).equals(outcomes.head.bytesOf(name)));
  assert.deepEqual(changedBy("stage"), ["layer4.1.conv2.weight"]);
  assert.deepEqual(changedBy("all"), ["conv1.weight", "layer4.1.conv2.weight"]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
});

test("offers to go on after a lost device", async (t) => {
  const page = await open(t, "teach", SMALL_PICTURES);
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
  await choose(page, "Add a folder of classes", folder);
  assert.equal(await status(page), "Added 0 pictures. 4 were already there.");

  // Two clicks, both before the browser has answered the first.
  const streams = await card(page, 1)
    .getByRole("button", { name: "Camera" })
    .evaluateHandle((button) => {
      const { mediaDevices } = navigator;
      const ask = mediaDevices.getUserMedia.bind(mediaDevices);
      const asked = [];
      mediaDevices.getUserMedia = (wanted) => asked[asked.push(ask(wanted)) - 1];
      button.click();
      button.click();
      return asked;
    });
  await page.waitForFunction(() => document.querySelector("video").readyState >= 2);
  await page.click("#shoot");
  await page.getByText("1 picture taken").waitFor();
  await page.getByRole("button", { name: "Done" }).click();
  await page.waitForFunction(() => !document.querySelector("video").srcObject);
  assert.ok(await streams.evaluate(async (asked) => (await Promise.all(asked)).every(({ active }) => !active)));
  assert.deepEqual(await alerts(page), []);
  await reload(page);
  assert.deepEqual(await classes(page), [
    ["discs", 2],
    ["stripes", 3],
  ]);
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
