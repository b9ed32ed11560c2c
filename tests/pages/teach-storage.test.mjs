import assert from "node:assert/strict";
import { test } from "node:test";
import { pictures } from "./pictures.mjs";
import { RESNET, alerts, choose, idle, press, status, useSite } from "./site.mjs";
import { SMALL_PICTURES, addTwoClasses, answer, card, classes, reload, store, stored, storedBy } from "./teach.mjs";

const open = useSite(RESNET);

test("reads what each version stored, and leaves a later version's records alone", async (t) => {
  const page = await open(t, "teach");
  for (const version of [1, 2]) {
    const { records } = storedBy(version);
    await store(page, records);
    await reload(page);
    assert.deepEqual(await classes(page), [
      ["discs", 1],
      ["stripes", 0],
    ]);
    assert.deepEqual([await page.inputValue("#scope"), await page.inputValue("#epochs")], ["stage", "7"]);
    assert.equal(await page.textContent("#classifier"), "This classifier knows discs and stripes.");
    // Only version 2 knows that a picture has gone since the training.
    assert.equal(await page.isVisible("#outdated"), version === 2);
    assert.deepEqual(await stored(page), records);
    await page.selectOption("#scope", "head");
    assert.deepEqual(await stored(page), { ...records, version: 2, settings: { scope: "head", epochs: 30 } });
  }

  const { records } = storedBy(1);
  await store(page, Object.fromEntries(Object.entries(records).filter(([, { name }]) => name !== "discs")));
  await reload(page);
  assert.deepEqual(await classes(page), [
    ["stripes", 0],
    ["Recovered pictures", 1],
  ]);

  await store(page, { ...records, version: 3 });
  for (let visits = 0; visits < 2; visits++) {
    await card(page, 0).getByLabel("Class name").fill("changed");
    await page.getByText(/not being saved.*version 3/).waitFor();
    assert.deepEqual(await stored(page), { ...records, version: 3 });
    if (visits === 0) await reload(page);
  }
});

test("with storage full, says so until the classifier is saved", async (t) => {
  let setQuota;
  const beforeLoad = async (page, url) => {
    const session = await page.context().newCDPSession(page);
    setQuota = (quotaSize) =>
      session.send("Storage.overrideQuotaForOrigin", { origin: new URL(url).origin, quotaSize });
    await setQuota(5e6);
    await SMALL_PICTURES.beforeLoad(page);
  };
  const page = await open(t, "teach", { beforeLoad });
  await addTwoClasses(page, 1);
  for (let trainings = 0; trainings < 2; trainings++) {
    await press(page, "Train");
    assert.equal(await status(page), "Trained, but not saved.");
    assert.match((await alerts(page)).join("\n"), /^Your work is not being saved.*storage is full\.$/);
  }
  // A small change that does fit leaves the warning where it is.
  await choose(card(page, 0), "Pictures", await pictures(page, "discs", 1, 7));
  assert.equal((await alerts(page)).length, 1);
  assert.ok(await page.isVisible("#unsaved"));

  await setQuota(1e9);
  await press(page, "Save again");
  await page.locator("#unsaved").waitFor({ state: "hidden" });
  assert.deepEqual(await alerts(page), []);
  await reload(page);
  assert.equal(await page.textContent("#classifier"), "This classifier knows discs and stripes.");
});

test("two tabs show each other's work, and neither undoes the other's", async (t) => {
  const first = await open(t, "teach");
  await store(first, storedBy(2).records);
  await reload(first);
  const second = await first.context().newPage();
  await second.goto(first.url());
  await idle(second);

  await card(first, 0).getByLabel("Class name").fill("rounds");
  await second.waitForFunction(() => document.querySelector(".class input").value === "rounds");
  await choose(card(second, 0), "Pictures", await pictures(second, "discs", 1));
  await card(first, 0).getByText("2 pictures").waitFor();
  await Promise.all([answer(first, true), press(first, "Delete classifier")]);
  await second.getByText("Train a classifier, or load").waitFor();

  // From here on the second tab's news comes too late for the first.
  await second.evaluate(() => void (BroadcastChannel.prototype.postMessage = () => {}));
  await card(second, 1).getByLabel("Class name").fill("lines");
  await choose(card(second, 0), "Pictures", await pictures(second, "discs", 1, 1));
  await choose(card(first, 1), "Pictures", await pictures(first, "stripes", 1));
  await Promise.all([answer(first, true), press(card(first, 0), "Delete")]);
  const names = Object.values(await stored(first)).flatMap(({ name }) => name ?? []);
  assert.deepEqual(names, ["lines", "stripes-0.png"]);
  assert.equal((await stored(first)).classifier, undefined);
});
