import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../../scripts/shell.mjs";
import { scriptedModel } from "../browser/support/scripted-model.js";
import { begin, lastNote, say, serving, slowDown, texts, useModel } from "./chat.mjs";
import { alerts, choose, drop, file, idle, loseDevice, press, stall, stop, useSite, workerOf } from "./site.mjs";
import { reload, store, stored, storedBy } from "./teach.mjs";

const open = useSite();
const DATABASE = "rlx-chat";
const MARKUP = ["<img src=x ", "onerror=alert(1)>", "\n**hi** ", "🦙"];
const MODELS = {
  "HuggingFaceTB/SmolLM2-135M-Instruct": scriptedModel(MARKUP),
  "tests/polite": scriptedModel(["Thank", " you."], { context: 200 }),
  "tests/endless": scriptedModel(["tick ", "tock "], { loops: true, context: 4096 }),
  "tests/plain": scriptedModel([" and", " so on"], { settings: { chat_template: undefined } }),
};

const withModels = serving(MODELS);

test("answers as text, and keeps the conversation through a reload and in a second tab", async (t) => {
  const page = await open(t, "chat", withModels);
  await say(page, "<b>Hello</b>");
  assert.deepEqual([await texts(page, "question"), await texts(page, "answer")], [["<b>Hello</b>"], [MARKUP.join("")]]);
  assert.equal(await page.locator("#exchanges :is(img, b)").count(), 0);
  assert.match(await lastNote(page), /^5 tokens, [\d,.]+ tokens\/s, from SmolLM2-135M-Instruct\.$/);
  assert.match(await page.textContent("#spoken"), /🦙/);
  assert.deepEqual(await page.evaluate(() => [document.activeElement.id, document.activeElement.value]), [
    "message",
    "",
  ]);

  const other = await page.context().newPage();
  await other.goto(page.url());
  await idle(other);
  await useModel(other, "tests/polite");
  await say(other, "Again");
  await page.getByText("Thank you.").waitFor();
  await reload(page);
  assert.deepEqual(await texts(page, "answer"), [MARKUP.join(""), "Thank you."]);
  assert.equal(await page.inputValue("#hub-id"), "tests/polite");

  await press(page, "New conversation");
  await other.getByText("No messages yet.").waitFor();
  await press(page, "Bring back the last conversation");
  await other.locator(".exchange").nth(1).waitFor();
  assert.deepEqual([await texts(other, "question"), await alerts(page)], [["<b>Hello</b>", "Again"], []]);
});

test("Stop keeps the answer so far and the loaded model, and a reload keeps an unfinished answer", async (t) => {
  const page = await open(t, "chat", withModels);
  await useModel(page, "tests/endless");
  await stall(page, "**/model.safetensors", () => begin(page, "Go"));
  await stop(page);
  assert.deepEqual([await page.inputValue("#message"), await texts(page, "answer")], ["Go", []]);

  const worker = workerOf(page);
  await slowDown(page);
  await begin(page, "Go");
  await page.getByText("tick tock tick").waitFor();
  await stop(page);
  assert.match(await lastNote(page), /tokens\/s.* Stopped\.$/);
  assert.equal(workerOf(page), worker);

  await begin(page, "More");
  await page.waitForFunction(() => document.querySelectorAll(".answer")[1]?.textContent.length > 700);
  await reload(page);
  assert.match((await texts(page, "answer"))[1], /^tick tock/);
  assert.match(await lastNote(page), /not finished/);
});

test("says when the context is too small, or the model has no template, or does not exist", async (t) => {
  const page = await open(t, "chat", withModels);
  await useModel(page, "tests/polite");
  for (const letter of "abcd") await say(page, letter.repeat(20));
  assert.match(await lastNote(page), /did not see your first 2 messages/);
  await say(page, "long ".repeat(50));
  assert.match((await alerts(page)).join(), /too long .* 200 tokens/);
  assert.equal(await page.inputValue("#message"), "long ".repeat(50).trim());
  await say(page, "x".repeat(181));
  assert.match(await lastNote(page), /first 4 messages.* context is full/);

  await useModel(page, "tests/plain");
  await say(page, "One, two");
  assert.equal((await texts(page, "answer")).at(-1), " and so on");
  assert.match(await lastNote(page), /no chat template/);

  await useModel(page, "tests/missing");
  await say(page, "Hello?");
  assert.match((await alerts(page)).join(), /tests\/missing/);
  assert.deepEqual([await page.inputValue("#message"), (await texts(page, "answer")).length], ["Hello?", 6]);
});

test("opens a local GGUF, in parts too, and goes on after a lost GPU", async (t) => {
  const page = await open(t, "chat", withModels);
  await page.selectOption("#source", "local");
  await say(page, "Hello");
  assert.match((await alerts(page)).join(), /Choose a GGUF file/);
  await drop(page.locator("#drop"), [file("bad.gguf", "not a model, whatever its name says")]);
  assert.match((await alerts(page)).join(), /bad\.gguf/);
  const parts = [1, 2, 3].map((part) =>
    join(ROOT, `tests/fixtures/language/gguf/llama-linear-0000${part}-of-00003.gguf`),
  );
  await choose(page, "Choose a file", parts);
  await say(page, "Hello");
  assert.match(await lastNote(page), /from llama-linear-00001-of-00003\.gguf/);

  await useModel(page, "tests/polite");
  await page.selectOption("#backend", "webgpu");
  await press(page, "Load");
  await loseDevice(page, "webgpu");
  await say(page, "Still there?");
  await press(page, "Load the model again");
  await press(page, "Send");
  assert.deepEqual([(await texts(page, "answer")).at(-1), await alerts(page)], ["Thank you.", []]);
  assert.match(await page.textContent("#loaded"), /on WebGPU/);
});

test("reads version 1, shows what is damaged, and says when it cannot save", async (t) => {
  const page = await open(t, "chat", withModels);
  const { records } = storedBy(1, "chat");
  await store(page, { ...records, "exchange/001798560030000-damage": { question: 7 } }, DATABASE);
  await reload(page);
  assert.deepEqual(await texts(page, "answer"), ["A woolly animal\nfrom the Andes.", "", "A smaller"]);
  const notes = await texts(page, "note");
  assert.match(notes.join("\n"), /^9 tokens, 41\.5 tokens\/s.*\n.*damaged.*\n.*first message.*not finished\.$/);
  assert.equal(await page.inputValue("#temperature"), "0.7");

  await page.evaluate(() => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("", "QuotaExceededError");
    };
  });
  await say(page, "Hello");
  assert.equal((await texts(page, "answer")).at(-1), "Thank you.");
  assert.match((await alerts(page)).join("\n"), /^Your work is not being saved.*storage is full\.$/);
  await reload(page);

  await store(page, { ...records, version: 2 }, DATABASE);
  await reload(page);
  await say(page, "Hello");
  assert.match((await alerts(page)).join(), /not being saved.*version 2/);
  assert.deepEqual(await stored(page, DATABASE), { ...records, version: 2 });
});
