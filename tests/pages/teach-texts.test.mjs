import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { unzipSync, zipSync } from "fflate";
import Rlx from "../../pkg/dist/rlx.js";
import {
  MINILM,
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
  useSite,
} from "./site.mjs";
import { serveAs, smallBert } from "./small-bert.mjs";
import { answer, classes, reload, store, stored, storedBy } from "./teach.mjs";

const open = useSite(MINILM);
const DATABASE = "rlx-teach-texts";
const SMALL_MODEL = { beforeLoad: (page) => serveAs(page, Object.keys(MINILM)[0], smallBert()) };

const pairsOf = (words) => words.flatMap((a, i) => words.slice(i + 1).flatMap((b) => [`${a} ${b}`, `${b} and ${a}`]));
const COLOURS = pairsOf(["red", "green", "blue", "pink"]);
const NUMBERS = pairsOf(["one", "two", "three", "four"]);
const TABLE = ["text,label", ...COLOURS.map((text) => `${text},colours`), ...NUMBERS.map((text) => `${text},numbers`)];

async function openTexts(t, options) {
  const page = await open(t, "teach", options);
  await page.getByRole("radio", { name: "Texts" }).check();
  return page;
}

const card = (page, i) => page.locator(".text-class").nth(i);
const texts = (page, selector) => page.locator(selector).allTextContents();
/** Each class's name and size. */
const textClasses = (page) =>
  page
    .locator(".text-class")
    .evaluateAll((cards) =>
      cards.map((view) => `${view.querySelector("input").value}: ${view.querySelector(".size").textContent}`),
    );
const dropTable = (page, name, lines, options) =>
  drop(page.locator("#text-examples"), [file(name, lines.join("\r\n"))], options);

async function type(page, i, text) {
  await card(page, i).getByLabel("New examples").fill(text);
  await page.keyboard.press("Enter");
}

async function classify(page, ...lines) {
  await page.fill("#text-query", lines.join("\n"));
  await press(page, "Classify");
  return (await texts(page, ".text-guess h3")).slice(0, lines.length);
}

async function downloadModel(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#text-download")]);
  return unzipSync(readFileSync(await download.path()));
}

test("learns the sample, shows its one mistake, survives a reload, and its download gives the same answers", async (t) => {
  const page = await openTexts(t, { viewport: { width: 340, height: 700 } });
  await press(page, "Train");
  assert.match((await alerts(page))[0], /“Class 1” has no texts/);
  await press(page, "Try a sample");
  // It is in the wrong class, and is among those that are held out.
  const misplaced = "My package is lost in the post.";
  await card(page, 0).getByLabel("New examples").fill(misplaced);
  await press(page, "Train");
  assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);

  await reload(page);
  assert.equal((await textClasses(page))[0], "Billing: 11 texts");
  assert.equal(await page.textContent("#accuracy"), "88%");
  assert.match(await page.textContent("#score"), /^It got 7 of 8 held-out texts right, after learning from 33 others/);
  assert.deepEqual(await texts(page, "#marks .bar"), [
    "Billing1 of 2",
    "Delivery2 of 2",
    "Account2 of 2",
    "Faults2 of 2",
  ]);
  assert.match((await texts(page, "#mistakes p")).join("|"), RegExp(`^${misplaced}\\|Billing, taken for Delivery`));
  const tried = ["You billed me too much", "Where is my shipment?", "I can't log in", "The <b>toaster</b> is broken"];
  assert.deepEqual(await classify(page, ...tried), ["Billing", "Delivery", "Account", "Faults"]);
  assert.deepEqual(await texts(page, ".text-guess > p"), tried);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);

  const model = await (await Rlx.init()).loadTextModel(await downloadModel(page));
  const answers = (await model.classify(tried)).map(([{ label, score }]) => `${label}${Math.round(100 * score)}%`);
  model.dispose();
  assert.deepEqual(await texts(page, ".text-guess .bar:first-child"), answers);
});

test("takes typed texts and tables, says what it left out, and asks about unclear columns", async (t) => {
  const page = await openTexts(t);
  await card(page, 0).getByLabel("Class name").fill("Good");
  await type(page, 0, "A <i>fine</i> day\n\n a <i>FINE</i>  day ");
  await type(page, 1, "A <i>fine</i> day");
  assert.match(await card(page, 1).getByRole("status").textContent(), /is already in “Good”/);
  assert.equal(await card(page, 1).getByLabel("New examples").inputValue(), "A <i>fine</i> day");

  const rows = ["1;Lovely;good ", "2;Awful;<b>bad", "3;;good", "4;lovely;<b>bad", "5;awful;<B>BAD"];
  await dropTable(page, "a.csv", ["id;Text;Label", ...rows]);
  const before = ["Good: 2 texts", "<b>bad: 1 text"];
  assert.deepEqual(await textClasses(page), before);
  assert.deepEqual(await texts(page, ".text-class li span"), ["Lovely", "A <i>fine</i> day", "Awful"]);
  assert.deepEqual(await texts(page, ".report :is(strong, li)"), [
    "Added 2 texts from a.csv. 1 was already there.",
    "Line 4 has no text.",
    "Line 5 has the label “<b>bad”, but “lovely” is already in “Good”.",
  ]);

  await dropTable(page, "b.csv", ["text,topic,rating", "Tasty,food,5", "Rude,staff,1", "Stale,food,1"], {
    wait: false,
  });
  await page.getByText("It is not clear which column holds the labels.").waitFor();
  await page.selectOption("#column-label", "3: rating");
  assert.equal(await page.textContent("#column-outcome"), "3 texts with 2 labels.");
  await press(page, "Add these texts");
  assert.deepEqual(await textClasses(page), [...before, "1: 2 texts", "5: 1 text"]);
  await page.getByRole("button", { name: "Choose columns" }).click();
  await page.selectOption("#column-label", "2: topic");
  await press(page, "Add these texts");
  assert.deepEqual(await textClasses(page), [...before, "food: 2 texts", "staff: 1 text"]);
  await press(page, "Undo");

  const many = (n) => Array.from({ length: n }, (_, i) => `Text number ${i},${i % 2}`);
  await choose(page, "Choose a table", [file("c.csv", many(19_999).join("\n")), file("d.xlsx", "PK")]);
  assert.deepEqual((await alerts(page))[0].split("\n"), [
    "Nothing was added from c.csv. That would make 20,002 texts, and the page takes 20,000.",
    "Nothing was added from d.xlsx: it is a workbook; save its sheet as CSV first.",
  ]);
  await choose(page, "Choose a table", file("e.csv", many(3000).join("\n")));
  await reload(page);
  assert.deepEqual(await textClasses(page), [...before, "0: 1,500 texts", "1: 1,500 texts"]);
  assert.equal(await card(page, 2).locator("li").count(), 20);
});

test("each choice of what learns changes those weights alone, and goes on after Stop and a lost device", async (t) => {
  const page = await openTexts(t, SMALL_MODEL);
  await dropTable(page, "words.csv", TABLE);
  await page.selectOption("#text-scope", "all");
  await page.fill("#text-epochs", "1000");
  await page.click("#run");
  await statusMatches(page, /Epoch/);
  await stop(page);
  assert.ok(await page.isDisabled("#text-download"));

  const rlx = await Rlx.init();
  const weights = {};
  for (const scope of ["head", "layers", "all"]) {
    await page.selectOption("#text-scope", scope);
    await press(page, "Train");
    assert.deepEqual([await status(page), await page.textContent("#accuracy")], ["Trained.", "100%"]);
    weights[scope] = rlx.readSafetensors((await downloadModel(page))["model.safetensors"]).tensors;
  }
  const layers = [0, 1, 2, 3].map((i) => `bert.encoder.layer.${i}.attention.self.value.weight`);
  const watched = ["bert.embeddings.word_embeddings.weight", ...layers];
  const changedBy = (scope) =>
    watched.filter((name) => weights[scope][name].data.some((value, i) => value !== weights.head[name].data[i]));
  assert.deepEqual(changedBy("layers"), layers.slice(1, 3));
  assert.deepEqual(changedBy("all"), watched.slice(0, 4));

  await page.selectOption("#backend", "webgpu");
  await loseDevice(page, "webgpu");
  await press(page, "Train");
  assert.match((await alerts(page))[0], /GPU device was lost.*texts are kept/);
  await page.selectOption("#backend", "cpu");
  await press(page, "Try again");
  assert.deepEqual([await status(page), await alerts(page)], ["Trained.", []]);
});

test("reads what version 1 stored, beside the pictures, in two tabs, and loads its download", async (t) => {
  const page = await open(t, "teach");
  const { records } = storedBy(1, "teach-texts");
  await store(page, records, DATABASE);
  await store(page, storedBy(2).records);
  await reload(page);
  assert.deepEqual([await page.isVisible("#classes"), await page.isVisible("#text-classes")], [true, false]);
  await page.getByRole("radio", { name: "Texts" }).check();
  assert.deepEqual(await textClasses(page), ["colours: 3 texts", "numbers: 3 texts"]);
  const settings = ["scope", "epochs", "share"].map((name) => page.inputValue(`#text-${name}`));
  assert.deepEqual(await Promise.all(settings), ["layers", "7", "30"]);
  assert.equal(await page.textContent("#accuracy"), "100%");
  assert.deepEqual(await classify(page, "green red", "two one"), ["colours", "numbers"]);
  assert.deepEqual(await stored(page, DATABASE), records);

  const second = await page.context().newPage();
  await second.goto(page.url());
  await idle(second);
  assert.ok(await page.isHidden("#text-outdated"));
  await type(second, 0, "pink");
  await card(page, 0).getByText("4 texts").waitFor();
  assert.ok(await page.isVisible("#text-outdated"));
  await Promise.all([answer(second, true), press(second, "Delete classifier")]);
  await page.locator("#exam").waitFor({ state: "hidden" });

  const zip = Buffer.from(records.classifier.file, "base64");
  await choose(page, "Load model", file("cut.zip", zip.subarray(0, 999)));
  assert.deepEqual(await alerts(page), ["cut.zip was not loaded: it is not a zip file, or not a whole one"]);
  await choose(page, "Load model", file("again.zip", zipSync({ folder: unzipSync(zip) })));
  assert.equal(await status(page), "Loaded 2 classes from again.zip.");
  await second.getByText("This classifier knows colours and numbers.").waitFor();
  assert.deepEqual(await classify(second, "two one"), ["numbers"]);
  assert.deepEqual((await classes(page))[0], ["discs", 1]);
  assert.deepEqual(await stored(page), storedBy(2).records);

  await store(page, { ...records, version: 2 }, DATABASE);
  await type(page, 0, "blue");
  await page.getByText(/not being saved.*version 2/).waitFor();
  assert.deepEqual(await stored(page, DATABASE), { ...records, version: 2 });
});

test("with storage full, keeps the classifier in use until it is saved", async (t) => {
  let setQuota;
  const beforeLoad = async (page, url) => {
    const session = await page.context().newCDPSession(page);
    setQuota = (quotaSize) =>
      session.send("Storage.overrideQuotaForOrigin", { origin: new URL(url).origin, quotaSize });
    await setQuota(30_000);
    await SMALL_MODEL.beforeLoad(page);
  };
  const page = await openTexts(t, { beforeLoad });
  await dropTable(page, "words.csv", TABLE);
  await press(page, "Train");
  assert.equal(await status(page), "Trained, but not saved.");
  assert.match((await alerts(page)).join("\n"), /^Your work is not being saved.*storage is full\.$/);
  assert.deepEqual(await classify(page, "green red"), ["colours"]);
  await setQuota(1e9);
  await press(page, "Save again");
  await page.locator("#alerts:empty").waitFor({ state: "attached" });
  await page.locator("#text-unsaved").waitFor({ state: "hidden" });
  await reload(page);
  assert.equal(await page.textContent("#text-classifier"), "This classifier knows colours and numbers.");
});
