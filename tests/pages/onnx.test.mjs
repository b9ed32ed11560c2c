// fixtures/small.onnx is Conv, Relu, GlobalAveragePool and Flatten, with its weight in an external file.
// unsupported.onnx has Det in Relu's place.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { alerts, choose, drop, file, loseDevice, press, results, stopStuckWorker, tick, useSite } from "./site.mjs";

const open = useSite();
const fixture = (name) => file(name, readFileSync(new URL(`fixtures/${name}`, import.meta.url)));
const SMALL = ["small.onnx", "small.onnx.data"].map(fixture);

test("shows a model and runs it on every backend, across a lost device", async (t) => {
  const page = await open(t, "onnx");
  await drop(page.locator("#drop"), SMALL);
  assert.deepEqual(await alerts(page), []);
  assert.equal(await page.textContent("#inputs"), "imagef32 [batch, 3, 8, 8]");
  assert.equal(await page.textContent("#outputs"), "scoresf32 [batch, 4]");
  const operators = await page.locator("#operators li").allTextContents();
  assert.deepEqual(operators.sort(), ["Conv ×1", "Flatten ×1", "GlobalAveragePool ×1", "Relu ×1"]);

  await page.getByLabel("batch").fill("3");
  await tick(page, ["cpu", "webgpu", "webgl"]);
  await loseDevice(page, "webgpu");
  await press(page, "Run");
  assert.match((await alerts(page))[0], /GPU device was lost/);
  await press(page, "Run on WebGPU again");
  const table = await results(page);
  assert.deepEqual(Object.keys(table), ["CPU", "WebGPU", "WebGL2"]);
  for (const [name, row] of Object.entries(table)) {
    assert.match(row["Later runs"], /\d m?s$/, name);
    assert.ok(Number(row["Largest difference from CPU"]) < 1e-4 * Number(row["Largest output"]), name);
  }
});

test("says what is wrong with a file, and keeps the model that it had", async (t) => {
  const page = await open(t, "onnx");
  await choose(page, "Choose files", SMALL);
  const refused = [
    [fixture("unsupported.onnx"), /Det/],
    [SMALL[0], /small\.onnx\.data/],
    [file("page.onnx", "<!doctype html><title>Sign in</title>"), /HTML/],
  ];
  for (const [bad, message] of refused) {
    await choose(page, "Choose files", bad);
    assert.match((await alerts(page))[0], message);
  }
  await press(page, "Run");
  assert.equal((await results(page)).CPU["Largest difference from CPU"], "0");
});

test("Stop ends a run on one backend, and results outlive what runs nothing", async (t) => {
  const page = await open(t, "onnx", { viewport: { width: 340, height: 700 } });
  await choose(page, "Choose files", [{ ...SMALL[0], name: `${"long".repeat(40)}.onnx` }, SMALL[1]]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
  await tick(page, ["cpu"]);
  await stopStuckWorker(page, () => page.click("#run"));
  await press(page, "Run");
  const table = await results(page);
  assert.equal(table.CPU["Largest difference from CPU"], "0");

  await page.getByLabel("batch").fill("1000000000");
  await press(page, "Run");
  assert.match((await alerts(page))[0], /image would be over the limit/);
  await tick(page, []);
  await press(page, "Run");
  assert.deepEqual([await results(page), await alerts(page)], [table, ["Tick at least one backend."]]);
  assert.ok(await page.getByText("With image [1, 3, 8, 8].").isVisible());
});
