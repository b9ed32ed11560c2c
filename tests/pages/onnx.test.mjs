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

async function downloadedOutputs(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  return JSON.parse(readFileSync(await download.path(), "utf8"));
}

test("takes JSON as people save it, and says why a file does not fit", async (t) => {
  const page = await open(t, "onnx");
  const name = "<b>ids</b>";
  const inputs = [
    { name, type: 7, shape: ["batch", "length"] },
    { name: "x", shape: ["batch", 3] },
  ];
  await choose(page, "Choose files", file("two.onnx", identities(inputs)));
  await tick(page, ["cpu"]);
  const give = (contents, fileName = "in.json") => drop(page.locator("#input-drop"), [file(fileName, contents)]);
  const sources = () => page.locator("#given .muted").allTextContents();

  const forms = [
    "[[0.5, 2, 1]]",
    "\uFEFF[0.5,\r\n 2, 1]\r\n",
    Buffer.from("\uFEFF[0.5, 2, true]", "utf16le"),
    '{ "data": [0.5, 2, 1], "shape": [1, 3] }',
    JSON.stringify({ cpuData: Float32Array.of(0.5, 2, 1), dims: [1, 3], type: "float32" }),
    '{ "inputs": [{ "name": "x", "shape": [1, 3], "data": [0.5, 2, "1"] }] }',
  ];
  for (const [at, form] of forms.entries()) {
    await choose(page, "Choose a file for x", file(`${at}.json`, form));
    assert.deepEqual([await alerts(page), (await sources())[1]], [[], `${at}.json [1, 3]`]);
  }
  await give(`{ "${name}": [[7, 8], [9, 10]], "x": [[0.1, 3, -1], [NaN, 0, -Infinity]] }`);
  assert.deepEqual(
    [await page.getByLabel("length").inputValue(), await page.getByLabel("length").isDisabled()],
    ["2", true],
  );

  const refused = [
    ['{ "x": [[1, 2, 3], [4, 5]] }', /"x", its lists at depth 2 are not all 3 long/],
    ['{ "x": [[1, 2], [3, 4]] }', /shape \[2, 2\], but the input takes \[batch, 3\]/],
    ['{ "x": [1, 2, 3] }', /batch is 1 in "x", but 2 in "<b>ids<\/b>"/],
    ['{ "x": [1, null, 3] }', /null where a number should be/],
    ['{ "x": { "data": [1, 2], "shape": [1, 3] } }', /needs 3 values, and it has 2/],
    [`{ "${name}": [1.5] }`, /1\.5, but the input takes whole numbers/],
    ['{ "y": [1] }', /it has "y", but the model's inputs are/],
    ["[1, 2, 3]", /which input/],
    ["[1, 2,", /nor valid JSON/],
    ["{}", /an empty object/],
  ];
  for (const [contents, message] of refused) {
    await give(contents, "bad.json");
    assert.match((await alerts(page))[0], message);
  }
  await give("not a picture", "bad.png");
  assert.match((await alerts(page))[0], /cannot read it as a picture/);
  await give(readFileSync(new URL("../fixtures/linear-gamma.png", import.meta.url)), "good.png");
  assert.match((await alerts(page))[0], /a picture needs an input with 1 or 3 channels/);

  await press(page, "Run");
  assert.deepEqual(await downloadedOutputs(page), {
    [`${name} out`]: { shape: [2, 2], data: [7, 8, 9, 10] },
    "x out": { shape: [2, 3], data: [0.1, 3, -1, "NaN", 0, "-Infinity"] },
  });
  assert.deepEqual(await page.locator("#answers h3").allTextContents(), [`${name} out [2, 2]`, "x out [2, 3]"]);
  assert.equal(await page.textContent("#answers pre"), "7, 8\n9, 10");

  await press(page, `Remove the file for ${name}`);
  await give('{ "x": [0, 2, 1] }');
  await press(page, "Run");
  assert.deepEqual(await page.locator("#answers .bar").allTextContents(), [
    "Class 166.5% (2)",
    "Class 224.5% (1)",
    "Class 09.0% (0)",
  ]);
});

test("takes a picture in either layout, and shows pictures and sound", async (t) => {
  const page = await open(t, "onnx");
  const inputs = [
    { name: "first", shape: [1, 3, 8, 8] },
    { name: "last", type: 2, shape: [1, 8, 8, 3] },
    { name: "audio", shape: [1, 4000] },
    { name: "scores", shape: [40] },
  ];
  await choose(page, "Choose files", file("pictures.onnx", identities(inputs)));
  await tick(page, ["cpu"]);
  const url = await page.evaluate(() => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 20, height: 10 });
    Object.assign(canvas.getContext("2d"), { fillStyle: "rgb(255 51 0)" }).fillRect(0, 0, 20, 10);
    return canvas.toDataURL();
  });
  const orange = file("orange.png", Buffer.from(url.split(",")[1], "base64"));
  await drop(page.locator("#input-drop"), [orange]);
  assert.match((await alerts(page))[0], /several inputs take a picture/);
  for (const name of ["first", "last"]) await choose(page, `Choose a file for ${name}`, orange);
  await press(page, "Run");
  const corners = await page
    .locator("#answers .picture")
    .evaluateAll((all) => all.map((canvas) => canvas.getContext("2d").getImageData(0, 0, 1, 1).data.join()));
  assert.deepEqual(corners, ["255,51,0,255", "255,51,0,255"]);
  assert.equal(await page.getByLabel("Show audio out as").inputValue(), "Sound");
  assert.equal(await page.getByLabel("Show scores out as").inputValue(), "Values");
  await press(page, "Play");

  await page.selectOption("#scale", "signed");
  await press(page, "Run");
  const outputs = await downloadedOutputs(page);
  assert.deepEqual(
    [0, 64, 128].map((at) => outputs["first out"].data[at]),
    [1, -0.6, -1],
  );
  assert.deepEqual(outputs["last out"].data.slice(0, 4), [255, 51, 0, 255]);
});
