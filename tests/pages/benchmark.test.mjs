import assert from "node:assert/strict";
import { test } from "node:test";
import {
  alerts,
  idle,
  loseDevice,
  press,
  results,
  stall,
  status,
  statusMatches,
  stop,
  stopStuckWorker,
  tick,
  useSite,
} from "./site.mjs";

const open = useSite();
const losses = (row) => row["Loss, first to last"].split(" → ").map(Number);

async function configure(page, backends, { model = "mnist-cnn", data = "mnist", tests = "100", steps, batch }) {
  for (const [id, value] of Object.entries({ model, data, tests })) await page.selectOption(`#${id}`, value);
  for (const [id, value] of Object.entries({ steps, batch })) await page.fill(`#${id}`, String(value));
  await tick(page, backends);
}

test("mnist-cnn reaches 97% in one epoch on the CPU, and then reads drawn digits", async (t) => {
  const page = await open(t, "benchmark");
  await configure(page, ["cpu"], { steps: 938, batch: 64, tests: "10000" });
  await page.focus("#run");
  await page.keyboard.press("Enter");
  await idle(page);
  assert.deepEqual([await status(page), await alerts(page)], ["Finished.", []]);
  assert.equal(await page.evaluate(() => document.activeElement.id), "run");
  const accuracy = parseFloat((await results(page)).CPU["Test accuracy"]);
  t.diagnostic(`test accuracy: ${accuracy}%`);
  assert.ok(accuracy >= 97, `${accuracy}%`);
  assert.ok((await page.locator("#digits button:not(.bad)").count()) >= 22);

  const reads = (digit) => page.getByText(`The network reads ${digit}.`).waitFor({ timeout: 20_000 });
  await page.locator("#pad").scrollIntoViewIfNeeded();
  const { x, y } = await page.locator("#pad").boundingBox();
  await page.mouse.move(x + 40, y + 40);
  await page.mouse.down();
  await page.mouse.move(x + 150, y + 40, { steps: 4 });
  await page.mouse.move(x + 90, y + 190, { steps: 4 });
  await page.mouse.up();
  await reads(7);

  // The results and the trained weights outlive a run that is stopped before its first step.
  const table = await results(page);
  await page.selectOption("#model", "mnist-mlp");
  await stopStuckWorker(page, () => page.click("#run"));
  assert.deepEqual(await results(page), table);
  assert.equal(
    await page.textContent("#about"),
    "mnist-cnn on MNIST: 938 steps with a batch of 64, then 10,000 test digits.",
  );
  await page.click("#clear");
  await page.focus("#pad");
  for (const key of ["Space", ...Array(7).fill("ArrowUp")]) await page.keyboard.press(key);
  await reads(1);
});

test("the three backends agree, on padded digits", async (t) => {
  const page = await open(t, "benchmark");
  await configure(page, ["cpu", "webgpu", "webgl"], { model: "cifar-cnn", data: "mnist", steps: 3, batch: 2 });
  assert.match(await page.textContent("#plan"), /padded to 32×32 and repeated over three channels/);
  await page.locator("#tests").evaluate((menu) => menu.add(new Option("4", "4", true, true)));
  await press(page, "Run");
  const table = await results(page);
  assert.deepEqual(Object.keys(table), ["CPU", "WebGPU", "WebGL2"]);
  for (const [name, row] of Object.entries(table)) {
    assert.equal(row.problem, undefined);
    assert.ok(Number(row["Logit difference from CPU"]) < 1e-3, name);
    losses(row).forEach((loss, i) => assert.ok(Math.abs(loss / losses(table.CPU)[i] - 1) < 0.02, `${name}: ${loss}`));
    assert.ok(!Object.values(row).includes("–"), name);
  }
});

test("Stop ends a run, keeps its figures, and another can follow", async (t) => {
  const page = await open(t, "benchmark");
  await configure(page, ["cpu"], { model: "resnet", data: "synthetic", steps: 1_000_000, batch: 2 });
  await page.click("#run");
  await statusMatches(page, /step \d\d+ of/);
  await press(page, "Stop");
  assert.deepEqual([await status(page), await alerts(page)], ["Stopped.", []]);
  assert.notEqual((await results(page)).CPU["Steps/s"], "–");
  assert.match(await page.textContent("#results .note"), /^stopped at step \d\d+$/);

  await configure(page, ["cpu"], { model: "mnist-mlp", data: "synthetic", steps: 40, batch: 16 });
  await press(page, "Run");
  const [first, last] = losses((await results(page)).CPU);
  assert.ok(last < first / 2, `${first} → ${last}`);
  assert.match(await page.textContent("#log"), /CPU: 40 steps \(39 timed, in [\d.]+ m?s\)/);

  const table = await results(page);
  await tick(page, []);
  await press(page, "Run");
  assert.deepEqual([await status(page), await alerts(page)], ["Finished.", ["Tick at least one backend."]]);
  await tick(page, ["cpu"]);
  assert.deepEqual(await alerts(page), []);

  await page.selectOption("#data", "mnist");
  await stall(page, "**/t10k-images-idx3.bin", () => page.click("#run"));
  await statusMatches(page, /^Loading the digits: 9\.8\d? MB of 11\.5 MB$/);
  await stop(page);
  assert.deepEqual(await results(page), table);
  await press(page, "Run");
  assert.match((await results(page)).CPU["Test accuracy"], /%/);
});

for (const [backend, name] of [
  ["webgpu", "WebGPU"],
  ["webgl", "WebGL2"],
]) {
  test(`losing ${name} spares the other backends, and the run goes on from its checkpoint`, async (t) => {
    const page = await open(t, "benchmark");
    const backends = backend === "webgpu" ? ["cpu", "webgpu", "webgl"] : ["cpu", "webgl"];
    await configure(page, backends, { model: "mnist-mlp", steps: 100, batch: 4 });
    await page.click("#run");
    await statusMatches(page, new RegExp(`${name}: step`));
    await loseDevice(page, backend);
    await idle(page);
    assert.equal(await status(page), `Finished, but ${name} failed.`);
    assert.match((await alerts(page))[0], /GPU device was lost.*checkpoint is from step \d+/);
    const others = Object.entries(await results(page)).filter(([other]) => other !== name);
    for (const [, row] of others) assert.match(row["Test accuracy"], /%/);

    // The checkpoint outlives the worker that took it.
    if (backend === "webgl") await stopStuckWorker(page, () => page.click("#run"));
    await press(page, /^Continue from step/);
    assert.deepEqual([await status(page), await alerts(page)], ["Finished.", []]);
    const table = await results(page);
    const [resumed, straight] = [table[name], table.CPU].map((row) => losses(row)[1]);
    assert.ok(Math.abs(resumed - straight) < 0.05 * straight + 0.01, `${resumed} against ${straight}`);
  });
}
