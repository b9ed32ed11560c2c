import assert from "node:assert/strict";
import { test } from "node:test";
import Rlx from "../../pkg/dist/rlx.js";
import {
  QUANTISED_MINILM,
  alerts,
  choose,
  drop,
  file,
  idle,
  loseDevice,
  press,
  stall,
  status,
  stop,
  stopStuckWorker,
  useSite,
} from "./site.mjs";
import { serveAs, smallBert } from "./small-bert.mjs";

const open = useSite(QUANTISED_MINILM);

async function assertBest(page, query, text) {
  await page.fill("#query", query);
  await page.locator("#hits li:first-child p", { hasText: text }).waitFor({ timeout: 60_000 });
}

test("ranks pasted text and files by meaning", async (t) => {
  const page = await open(t, "search");
  await stall(page, "**/model_quantized.onnx", () => page.click("#sample"));
  await drop(page.locator("#drop"), [file("early.txt", "Too early.")], { wait: false });
  await page.getByText("Wait for the running work").waitFor();
  await stop(page);
  assert.deepEqual(await alerts(page), ["Not every passage was read."]);
  await press(page, "Try a sample");
  assert.deepEqual([await status(page), await alerts(page)], ["10 passages ready, on CPU.", []]);
  assert.match(await page.textContent("#hits li:first-child"), /^Yeast/);
  await assertBest(page, "fix a leaking faucet", "A dripping tap");

  const markup = "<img src=x onerror=alert(1)> Volcanoes erupt when <b>magma</b> rises.";
  await page.fill("#text", markup);
  await press(page, "Add text");
  await assertBest(page, "lava", markup);

  await choose(page, "Choose files", [
    file(
      "utf16.txt",
      Buffer.from("\uFEFFPenguins live in Antarctica.\r\n\r\n\r\nThe violin has four strings.\r\n", "utf16le"),
    ),
    file("empty.txt", ""),
    file(
      "photo.png",
      Uint8Array.from({ length: 999 }, (_, i) => i * 37),
    ),
  ]);
  assert.match((await alerts(page))[0], /empty.txt: there are no words.*\n.*photo.png: it is not plain text/);
  await drop(page.locator("#drop"), [
    file("windows.txt", Buffer.from("The caf\xe9\x92s espresso costs \x802.", "latin1")),
  ]);
  assert.equal(await status(page), "14 passages ready, on CPU.");
  await assertBest(page, "price of an Italian coffee", "The café’s espresso costs €2.");
  await assertBest(page, "musical instrument", "The violin has four strings.");

  await press(page, "Remove utf16.txt");
  assert.doesNotMatch(await page.textContent("#hits"), /violin/);

  await page.fill("#text", "Owls hunt at night.");
  await stopStuckWorker(page, () => page.click("#add"));
  await assertBest(page, "fix a leaking faucet", "A dripping tap");
  await idle(page);
  assert.equal(await status(page), "12 of 13 passages ready, on CPU.");
  await press(page, "Continue");
  await assertBest(page, "nocturnal birds", "Owls hunt at night.");
});

test("a hit has its heading, and opens to show its surroundings", async (t) => {
  const page = await open(t, "search");
  const notes = "# Taxes\n\nFile by April.\n\n# <i>Roses</i>\n\nCut them back in March.\n\nOne.\n\nTwo.\n\nThree.";
  await choose(page, "Choose files", file("notes.md", notes));
  assert.equal(await status(page), "5 passages ready, on CPU.");
  await assertBest(page, "when to prune flowers", "Cut them back in March.");
  const hit = page.locator("#hits li").first();
  const shown = () => hit.locator("h3, p").allTextContents();
  assert.deepEqual(await shown(), ["<i>Roses</i>", "Cut them back in March."]);
  await hit.getByRole("button", { name: "Surroundings", expanded: false }).click();
  assert.deepEqual(await shown(), [
    "Taxes",
    "File by April.",
    "<i>Roses</i>",
    "Cut them back in March.",
    "One.",
    "Two.",
  ]);
  await hit.getByRole("button", { name: "Surroundings", expanded: true }).click();
  assert.equal((await shown()).length, 2);
});

test("reranks when asked, and never lists an earlier query's hits", async (t) => {
  const id = "cross-encoder/ms-marco-MiniLM-L6-v2";
  const files = smallBert({ isReranker: true });
  const passages = ["Bread and yeast.", "The tap water.", "One red night.", "Two and three.", "A green and blue tap."];
  const reranker = await (await Rlx.init()).loadTextModel(files);
  t.after(() => reranker.dispose());
  async function expected(query) {
    const scores = await reranker.rank(query, passages);
    const order = [...scores.keys()].sort((a, b) => scores[b] - scores[a]);
    return order.flatMap((i) => [passages[i], scores[i].toFixed(2)]);
  }

  const page = await open(t, "search");
  let requests = 0;
  page.context().on("request", (request) => (requests += request.url().includes(id)));
  const listed = () => page.locator("#hits :is(p, .figure)").allTextContents();
  await page.fill("#query", "water");
  await page.fill("#text", passages.join("\n\n"));
  await press(page, "Add text");
  const byVectors = await listed();
  assert.deepEqual([byVectors[0], requests], ["The tap water.", 0]);

  await page.click("#rerank");
  await idle(page);
  assert.match((await alerts(page))[0], /^Reranking is off, since its model did not load: .*ms-marco/);
  assert.deepEqual([await page.isChecked("#rerank"), await listed()], [false, byVectors]);
  await serveAs(page, id, files);
  await press(page, "Try again");
  assert.deepEqual(await listed(), await expected("water"));

  // The query changes as soon as its reranking has begun, and every list from then on is noted.
  const lists = await page.evaluateHandle(() => {
    const [query, hits] = ["query", "hits"].map((id) => document.getElementById(id));
    const noted = [];
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (message, ...rest) {
      postMessage.call(this, message, ...rest);
      if (message.path?.[0] !== "rerank" || query.value === "bread") return;
      query.value = "bread";
      query.dispatchEvent(new Event("input"));
      const note = () => noted.push([...hits.querySelectorAll("p, .figure")].map((part) => part.textContent));
      new MutationObserver(note).observe(hits, { childList: true });
    };
    return noted;
  });
  await page.fill("#query", "night");
  await page.waitForFunction((noted) => noted.length > 1, lists);
  const [first, ...later] = await lists.jsonValue();
  assert.deepEqual([first[0], later], ["Bread and yeast.", [await expected("bread")]]);

  await page.fill("#query", "water");
  await page.click("#rerank");
  await idle(page);
  assert.deepEqual(await listed(), byVectors);
});

test("goes on after a lost device, with the passages that it had read", async (t) => {
  const page = await open(t, "search");
  await press(page, "Try a sample");
  await page.fill("#query", "");
  await page.selectOption("#backend", "webgpu");
  await idle(page);
  await loseDevice(page, "webgpu");
  await page.fill("#query", "jet lag");
  await page.getByText(/GPU device was lost/).waitFor();
  await press(page, "Continue");
  assert.deepEqual([await status(page), await alerts(page)], ["10 passages ready, on WebGPU.", []]);
  assert.match(await page.textContent("#hits li:first-child"), /long flight/);
});

test("says when the model cannot be had, and keeps the text", async (t) => {
  const page = await open(t, "search", { query: "hub=/nowhere" });
  await press(page, "Try a sample");
  assert.match((await alerts(page))[0], /all-MiniLM-L6-v2/);
  assert.equal(await page.locator("#sources li").count(), 1);
  await page.getByRole("button", { name: "Try again" }).waitFor();
});

test("refuses a hub on another site", async (t) => {
  const page = await open(t, "search", { query: "hub=https://hub.invalid" });
  await press(page, "Try a sample");
  assert.match((await alerts(page))[0], /neither on this site nor on this device/);
});
