// Teaching a language model on the Chat page. The models are small and random, so only a teaching makes them say a word.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { unzipSync, zipSync } from "fflate";
import { ROOT } from "../../scripts/shell.mjs";
import { scriptedModel } from "../browser/support/scripted-model.js";
import { lastNote, say, serving, slowDown, texts, useModel } from "./chat.mjs";
import { alerts, choose, drop, file, loseDevice, press, status, statusMatches, useSite, workerOf } from "./site.mjs";
import { answer, reload, store, stored, storedBy } from "./teach.mjs";

const open = useSite();
const DATABASE = "rlx-chat-teaching";
const FIXTURES = join(ROOT, "tests/fixtures/language");
const [CONFIG, WEIGHTS] = ["adapter_config.json", "adapter_model.safetensors"];

/** With a short context, since an untaught one may never end its answer. */
function randomModel(name) {
  const names = readdirSync(join(FIXTURES, name));
  const files = Object.fromEntries(names.map((part) => [part, readFileSync(join(FIXTURES, name, part))]));
  return {
    ...files,
    "config.json": JSON.stringify({ ...JSON.parse(files["config.json"]), max_position_embeddings: 96 }),
  };
}

const withModels = serving({
  "tests/llama": randomModel("llama"),
  "tests/twin": randomModel("llama"),
  "tests/qwen2": randomModel("qwen2"),
  "tests/polite": scriptedModel(["Thank", " you."]),
  "tests/plain": scriptedModel([" and"], { settings: { chat_template: undefined } }),
});

async function openWith(t, model) {
  const page = await open(t, "chat", withModels);
  await useModel(page, model);
  await page.fill("#temperature", "0");
  await page.selectOption("#backend", "cpu");
  return page;
}

async function write(page, question, wanted) {
  await page.fill("#example-question", question);
  await page.fill("#example-answer", wanted);
  await press(page, "Add example");
}

async function teach(page, epochs) {
  await page.fill("#epochs", String(epochs));
  await press(page, "Teach");
}

async function ask(page, question) {
  await press(page, "New conversation");
  await say(page, question);
  return (await texts(page, "answer")).at(-1);
}

async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, button)]);
  return file(download.suggestedFilename(), readFileSync(await download.path()));
}

/** Makes the worker's clock leap at each look, so that a snapshot is due after every step. */
const hurrySnapshots = (page) =>
  workerOf(page).evaluate(() => {
    let time = performance.now();
    performance.now = () => (time += 60_000);
  });

/** The library fails with this code, after so many steps. */
const failNextTeaching = (page, steps, code) =>
  workerOf(page).evaluate(
    async ([steps, code]) => {
      const { RlxError, Trainer } = await import("./rlx.js");
      const { fit } = Trainer.prototype;
      Trainer.prototype.fit = function (batches, options) {
        Trainer.prototype.fit = fit;
        async function* failing(epoch) {
          for await (const batch of batches(epoch)) {
            if (steps-- === 0) throw new RlxError(code, "there is no room");
            yield batch;
          }
        }
        return fit.call(this, failing, options);
      };
    },
    [steps, code],
  );

const pairs = (...items) => items.map(([prompt, completion]) => JSON.stringify({ prompt, completion })).join("\n");
const dropOnTeaching = (page, ...files) => drop(page.locator("#teaching"), files);
const questions = (page) => page.locator("#examples .asked").allTextContents();
const about = (page) => page.textContent("#adapter");
const report = (page) => page.locator("#file-reports").innerText();
const storedAdapter = async (page) => (await stored(page, DATABASE))["adapter/hub:tests/llama"];
const comparisons = (page) =>
  page
    .locator(".comparison")
    .evaluateAll((items) =>
      items.map((item) => [...item.querySelectorAll("h3, .before p, .after p")].map((part) => part.textContent)),
    );

test("examples come from the form, corrections and files, stay text, and survive a reload", async (t) => {
  const page = await openWith(t, "tests/polite");
  await press(page, "Teach");
  assert.match((await alerts(page)).join(), /Add an example first/);
  await write(page, "<b>Who?</b>", "");
  assert.match(await page.textContent("#example-refusal"), /Write the answer/);
  await write(page, "<b>Who?</b>", "<img src=x onerror=alert(1)>");

  await say(page, "Hello");
  await say(page, "And you?");
  for (const [at, wanted] of [
    [0, "Ahoy"],
    [1, "Fine"],
    [1, "<i>Well</i>"],
  ]) {
    await press(page.locator(".exchange").nth(at), "Correct it");
    await page.fill("#correction-answer", wanted);
    if (at === 1) await page.check("#with-earlier");
    await press(page, "Add as an example");
  }

  const lines = `${pairs(["One", "1"], ["Hello", "Ahoy"])}\r\n\r\n{"prompt": "Two"}\r\n${pairs(["Three", "3"])}`;
  await choose(page, "Choose examples", [file("<u>.jsonl", Buffer.from(`\uFEFF${lines}`, "utf16le"))]);
  assert.match(await report(page), /Added 2 examples from <u>.jsonl. Skipped 1 repeat.*\s+Line 4: .*no answer/);
  assert.equal(await page.locator("main :is(b, img, i, u)").count(), 0);
  await press(page, "Remove the example “One”");
  await reload(page);
  assert.deepEqual(await questions(page), ["<b>Who?</b>", "Hello", "And you?", "Three"]);
  assert.deepEqual(await texts(page, "correction"), ["Your correction: Ahoy", "Your correction: <i>Well</i>"]);

  const saved = await downloaded(page, "Download examples");
  const contents = JSON.parse(String(saved.buffer).split("\n")[2]).messages.map(({ content }) => content);
  assert.deepEqual(contents, ["Hello", "Ahoy", "And you?", "<i>Well</i>"]);
  await press(page, "Remove all");
  await dropOnTeaching(page, saved);
  assert.equal((await questions(page)).length, 4);
  await press(page, "Undo");
  assert.deepEqual(await questions(page), []);
  await press(page, "Bring back 4 examples");

  const many = Array.from({ length: 4997 }, (_, i) => [`Q${i}`, "A"]);
  await choose(page, "Choose examples", [file("a.jsonl", pairs(...many)), file("b.jsonl", Buffer.alloc(10e6 + 1))]);
  assert.match(await report(page), /a\.jsonl: .*more than 5,000 examples[^]*b\.jsonl: it is larger than 10 MB/);
  assert.deepEqual([(await questions(page)).length, await alerts(page)], [4, []]);
});

test("teaching changes the answers of that model only, through a reload and a download", async (t) => {
  const page = await openWith(t, "tests/llama");
  const before = await ask(page, "cat");
  await dropOnTeaching(page, file("animals.jsonl", pairs(["cat", "meow"], ["dog", "woof"])));
  await teach(page, 200);
  assert.deepEqual([await status(page), await alerts(page)], ["Taught in 200 steps.", []]);
  const [dog, cat] = await comparisons(page);
  assert.deepEqual([cat, dog[2]], [["cat", before, "meow"], "woof"]);
  const { losses } = await storedAdapter(page);
  assert.ok(losses.at(-1)[1] < losses[0][1] / 2, String(losses));

  await reload(page);
  assert.equal(await ask(page, "cat"), "meow");
  assert.match(await lastNote(page), /from llama with your adapter/);
  await page.uncheck("#use-adapter");
  assert.equal(await ask(page, "cat"), before);
  await page.check("#use-adapter");
  await page.fill("#compare-question", "cat");
  await press(page, "Compare");
  assert.deepEqual(await comparisons(page), [["cat", before, "meow"]]);

  const zip = await downloaded(page, "Download adapter");
  const files = unzipSync(zip.buffer);
  assert.deepEqual([zip.name, Object.keys(files).sort()], ["llama-adapter.zip", [CONFIG, WEIGHTS]]);

  await useModel(page, "tests/twin");
  assert.equal(await ask(page, "cat"), before);
  assert.deepEqual([await comparisons(page), await page.locator("#others li").count()], [[], 1]);
  const [doubt] = await Promise.all([answer(page, false), dropOnTeaching(page, zip)]);
  assert.match(doubt, /made for tests\/llama/);
  await useModel(page, "tests/qwen2");
  await dropOnTeaching(page, zip);
  assert.match((await alerts(page)).join(), /not opened for tests\/qwen2/);
  assert.match(await about(page), /no adapter/);

  await useModel(page, "Tests/Llama");
  assert.match(await about(page), /200 steps on 2 examples/);
  await useModel(page, "tests/llama");
  await Promise.all([answer(page, true), press(page, "Forget adapter")]);
  assert.deepEqual([await ask(page, "cat"), await storedAdapter(page)], [before, undefined]);
  await choose(page, "Open adapter", [zip]);
  assert.equal(await ask(page, "dog"), "woof");
  await dropOnTeaching(page, file("cut.zip", zip.buffer.subarray(0, 500)));
  assert.match((await alerts(page)).join(), /not a zip file, or not a whole one/);
  const loose = Object.entries(files).map(([name, bytes]) => file(name, bytes));
  await Promise.all([answer(page, true), choose(page, "Open adapter", loose)]);
  assert.equal(await ask(page, "cat"), "meow");
});

test("Stop keeps what was learnt, even when a step is slow, and the next teaching goes on from there", async (t) => {
  const page = await openWith(t, "tests/llama");
  await write(page, "cat", "meow");
  await press(page, "Load");
  const worker = workerOf(page);
  await slowDown(page);
  await page.fill("#epochs", "1000");
  await page.click("#teach");
  await statusMatches(page, /^Step \d\d+ of 1000, about .* left/);
  assert.ok(await page.isVisible("#loss canvas"));
  // Longer than other work may take to stop.
  await worker.evaluate(() => {
    const block = () => {
      for (const until = performance.now() + 2000; performance.now() < until;);
    };
    addEventListener("message", block, { once: true });
  });
  await press(page, "Stop teaching");
  const [, step] = /^Stopped at step (\d+) of 1000\. What it learnt is kept\.$/.exec(await status(page));
  const stopped = await storedAdapter(page);
  assert.deepEqual([stopped.steps, workerOf(page)], [Number(step), worker]);

  const firstLossAfter = async (steps) => (await storedAdapter(page)).losses.find(([at]) => at > steps)[1];
  const untaught = await firstLossAfter(0);
  await teach(page, 1);
  assert.match(await about(page), new RegExp(`${stopped.steps + 1} steps`));
  assert.ok((await firstLossAfter(stopped.steps)) < 0.9 * untaught);
  const continued = await storedAdapter(page);
  await page.check("#afresh");
  await teach(page, 1);
  assert.ok(Math.abs((await firstLossAfter(0)) - untaught) < 1e-3);
  await press(page, "Bring back the earlier adapter");
  assert.deepEqual(await storedAdapter(page), continued);
});

test("a second Stop ends a worker that is stuck, and keeps the last snapshot", async (t) => {
  const page = await openWith(t, "tests/llama");
  await write(page, "cat", "meow");
  await press(page, "Load");
  await hurrySnapshots(page);
  await workerOf(page).evaluate(() => {
    // It gets stuck at the message after its first snapshot.
    const { postMessage } = MessagePort.prototype;
    let isStuck = false;
    MessagePort.prototype.postMessage = function (message, ...rest) {
      if (isStuck) console.log("stuck");
      while (isStuck);
      isStuck = Boolean(message?.argumentList?.[0]?.value?.files);
      postMessage.call(this, message, ...rest);
    };
  });
  await page.fill("#epochs", "1000");
  await Promise.all([page.waitForEvent("console", (message) => message.text() === "stuck"), page.click("#teach")]);
  await page.click("#stop-teaching");
  assert.match(await status(page), /^Stopping after this step/);
  await press(page, "Stop teaching");
  assert.match(await status(page), /^Stopped at step \d+ of 1000/);
  await say(page, "cat");
  assert.match(await lastNote(page), /with your adapter/);
});

test("a teaching that fails says why, and loses nothing", async (t) => {
  const page = await openWith(t, "tests/plain");
  await dropOnTeaching(page, file("a.jsonl", `\n${pairs(["cat", "meow"], ["long", "x".repeat(200)])}`));
  await write(page, "y".repeat(200), "short");
  await teach(page, 2);
  assert.match((await alerts(page)).join(), /no chat template/);
  await useModel(page, "tests/llama");
  await teach(page, 0);
  assert.match((await alerts(page)).join(), /Epochs must be/);
  await teach(page, 2);
  assert.match((await alerts(page)).join(), /2 examples\.\nLine 3 of a\.jsonl .*context.*\nExample 3 \(“yyy/);
  await press(page, "Remove them");
  await teach(page, 2);
  const taught = await storedAdapter(page);
  assert.deepEqual([taught.steps, await questions(page)], [2, ["cat"]]);
  await failNextTeaching(page, 1, "limit");
  await teach(page, 2);
  assert.match((await alerts(page)).join(), /too much memory.*there is no room.*shorter examples/);
  assert.deepEqual(await storedAdapter(page), taught);

  await page.evaluate(() => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("", "QuotaExceededError");
    };
  });
  await teach(page, 2);
  assert.equal(await status(page), "Taught in 2 steps, but not saved.");
  assert.match((await alerts(page)).join(), /storage is full/);
  const files = unzipSync((await downloaded(page, "Download adapter")).buffer);
  await reload(page);
  assert.deepEqual(await storedAdapter(page), taught);

  // Weights this large overflow in the first step.
  const weights = Buffer.from(files[WEIGHTS]);
  for (let at = 8 + weights.readUInt32LE(0); at < weights.length; at += 4) weights.writeFloatLE(1e30, at);
  const huge = file("huge.zip", zipSync({ ...files, [WEIGHTS]: weights }));
  await Promise.all([answer(page, true), choose(page, "Open adapter", [huge])]);
  const opened = await storedAdapter(page);
  await teach(page, 2);
  assert.match((await alerts(page)).join(), /diverged.*earlier adapter are kept/);
  assert.deepEqual([await storedAdapter(page), await questions(page)], [opened, ["cat"]]);
});

test("a teaching goes on after a lost GPU, from its last snapshot if it has one", async (t) => {
  const page = await openWith(t, "tests/llama");
  await write(page, "cat", "meow");
  await page.selectOption("#backend", "webgpu");
  await press(page, "Load");
  await loseDevice(page, "webgpu");
  await teach(page, 60);
  assert.match((await alerts(page)).join(), /device was lost.*examples and any earlier adapter are kept/);

  await page.selectOption("#backend", "cpu");
  await hurrySnapshots(page);
  await failNextTeaching(page, 40, "device-lost");
  await press(page, "Teach again");
  assert.match(await about(page), /no adapter/);
  await press(page, "Continue from step 40");
  assert.deepEqual([await status(page), await alerts(page)], ["Taught in 60 steps.", []]);
  const { losses } = await storedAdapter(page);
  assert.ok(losses.every(([step], at) => at === 0 || step > losses[at - 1][0]));
  assert.ok(losses.find(([step]) => step > 40)[1] < 0.8 * losses[0][1], String(losses));
});

test("a local model keeps its adapter under another name, and does not lend it to a namesake", async (t) => {
  const page = await openWith(t, "tests/llama");
  const pick = (fixture, name) =>
    choose(page, "Choose a file", [file(name, readFileSync(join(FIXTURES, "gguf", fixture)))]);
  await page.selectOption("#source", "local");
  await pick("qwen2.gguf", "model.gguf");
  await write(page, "cat", "meow");
  await teach(page, 1);
  await reload(page);
  assert.match(await page.textContent("#others"), /model\.gguf/);
  await pick("qwen3.gguf", "model.gguf");
  assert.match(await about(page), /no adapter/);
  await pick("qwen2.gguf", "renamed.gguf");
  await say(page, "cat");
  assert.match(await lastNote(page), /renamed\.gguf with your adapter/);
});

test("reads version 1, counts what is damaged, and leaves a later version alone", async (t) => {
  const page = await openWith(t, "tests/llama");
  const { records } = storedBy(1, "chat-teaching");
  await store(page, { ...records, "example/damaged": { messages: 7 } }, DATABASE);
  await reload(page);
  assert.deepEqual(await questions(page), ["cat", "And a dog?"]);
  assert.match(await page.textContent("#example-count"), /1 stored record is damaged/);
  assert.match(await page.textContent("#outdated"), /not been taught 1 of these/);
  const before = await ask(page, "cat");
  await page.check("#use-adapter");
  assert.notEqual(await ask(page, "cat"), before);

  await store(page, { ...records, version: 2 }, DATABASE);
  await reload(page);
  await write(page, "cow", "moo");
  await page.getByText(/not being saved.*version 2/).waitFor();
  assert.deepEqual(await stored(page, DATABASE), { ...records, version: 2 });
});
