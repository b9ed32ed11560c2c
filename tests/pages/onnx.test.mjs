// fixtures/small.onnx is Conv, Relu, GlobalAveragePool and Flatten, with its weight in an external file.
// unsupported.onnx has Det in Relu's place.
import assert from "node:assert/strict";
import { readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { onnxFile } from "../browser/support/onnx-writer.js";
import { temporaryFolder } from "../install/support.mjs";
import {
  alerts,
  choose,
  drop,
  file,
  loseDevice,
  press,
  results,
  status,
  stopStuckWorker,
  tick,
  useSite,
} from "./site.mjs";

const open = useSite();
const fixture = (name) => file(name, readFileSync(new URL(`fixtures/${name}`, import.meta.url)));
const SMALL = ["small.onnx", "small.onnx.data"].map(fixture);
const caption = (page) => page.textContent("#about");

/** A model that gives back each of its inputs. */
function identities(inputs) {
  const outputs = inputs.map((input) => ({ ...input, name: `${input.name} out` }));
  return onnxFile({ inputs, outputs, nodes: inputs.map(({ name }) => ["Identity", [name], `${name} out`]) });
}

test("shows a model and runs it on every backend, across a lost device", async (t) => {
  const page = await open(t, "onnx");
  await drop(page.locator("#drop"), SMALL);
  assert.deepEqual(await alerts(page), []);
  assert.equal(await page.textContent("#inputs"), "imagefloat32 [batch, 3, 8, 8]");
  assert.equal(await page.textContent("#outputs"), "scoresfloat32 [batch, 4]");
  const operators = await page.locator("#operators li").allTextContents();
  assert.deepEqual(operators.sort(), ["Conv ×1", "Flatten ×1", "GlobalAveragePool ×1", "Relu ×1"]);

  await page.getByLabel("batch").fill("3");
  await tick(page, ["cpu", "webgpu", "webgl"]);
  await loseDevice(page, "webgpu");
  await press(page, "Run");
  assert.match((await alerts(page))[0], /GPU device was lost/);
  assert.equal(await status(page), "The run failed on WebGPU.");
  await press(page, "Run on WebGPU again");
  assert.equal(await status(page), "Finished.");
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
  assert.match(await caption(page), /^(long)+\.onnx, with image \[1, 3, 8, 8\]\.$/);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);

  await choose(page, "Choose files", SMALL);
  assert.deepEqual(await results(page), table);
  assert.match(await caption(page), /^(long)+\.onnx \(opened earlier\), with image/);
  await tick(page, ["cpu", "webgl"]);
  await stopStuckWorker(page, () => page.click("#run"), 2);
  assert.deepEqual(Object.keys(await results(page)), ["CPU"]);
  assert.equal(await caption(page), "small.onnx, with image [1, 3, 8, 8]. Stopped before WebGL2 finished.");
});

test("shows the file's own types, guesses sizes from the layout, and runs with a length of 0", async (t) => {
  const page = await open(t, "onnx");
  const [FLOAT16, INT64, BOOL, UINT8] = [10, 7, 9, 2];
  const inputs = [
    { name: "last", type: UINT8, shape: ["N", "H", "W", 3] },
    { name: "unnamed", type: FLOAT16, shape: ["N", "a", "b", 3] },
    { name: "first", shape: ["N", "d", "e", "f"] },
    { name: "ids", type: INT64, shape: ["N", "length"] },
    { name: "mask", type: BOOL, shape: ["past_length"] },
  ];
  await choose(page, "Choose files", file("types.onnx", identities(inputs)));
  const types = ["uint8", "float16", "float32", "int64", "bool"];
  const listed = inputs.map(({ shape }, i) => `${types[i]} [${shape.join(", ")}]`);
  assert.deepEqual(await page.locator("#inputs code").allTextContents(), listed);
  assert.deepEqual(await page.locator("#outputs code").allTextContents(), listed);
  const guesses = await page
    .locator("#sizes label")
    .evaluateAll((labels) => labels.map(({ textContent, control }) => `${textContent}=${control.value}`));
  assert.equal(guesses.join(" "), "N=1 H=224 W=224 a=224 b=224 d=3 e=224 f=224 length=32 past_length=0");

  await page.getByLabel("length", { exact: true }).fill("0");
  await tick(page, ["cpu", "webgpu", "webgl"]);
  await press(page, "Run");
  assert.equal(await status(page), "Finished.");
  assert.match(await caption(page), /ids \[1, 0\], mask \[0\]\.$/);
});

test("a run fails, and says why, when the file has changed or gone since it was chosen", async (t) => {
  const page = await open(t, "onnx");
  const path = join(temporaryFolder(), "changing.onnx");
  const model = identities([{ name: "x" }]);
  writeFileSync(path, model);
  await choose(page, "Choose files", path);
  await tick(page, ["cpu"]);
  writeFileSync(path, identities([{ name: "other" }]));
  utimesSync(path, 0, 1);
  await press(page, "Run");
  assert.equal(await status(page), "The run failed on CPU.");
  const { problem } = (await results(page)).CPU;
  assert.match(problem, /changing\.onnx: cannot be read: if it has changed or moved/);
  assert.doesNotMatch(problem, /network/i);

  writeFileSync(path, model);
  await choose(page, "Choose files", path);
  await tick(page, ["cpu"]);
  rmSync(path);
  await press(page, "Run");
  assert.match((await alerts(page))[0], /changing\.onnx: cannot be read: if it has changed or moved/);
});
