import assert from "node:assert/strict";
import { test } from "node:test";
import { alerts, loseDevice, press, status, stopStuckWorker, tick, useSite, workerOf } from "./site.mjs";

const open = useSite();

test("every operation runs, and is right, on every backend, across a lost device", async (t) => {
  const page = await open(t, "operations");
  await page.selectOption("#size", "32");
  await tick(page, ["cpu", "webgpu", "webgl"]);
  await loseDevice(page, "webgpu");
  await press(page, "Run");
  assert.match((await alerts(page))[0], /GPU device was lost.*timings so far are kept/);

  await press(page, "Continue");
  assert.deepEqual([await status(page), await alerts(page)], ["Finished.", []]);
  assert.deepEqual(await page.locator(".operation .bad").allTextContents(), []);
  const bars = await page.locator(".operation > .stack > .bars .bar").allTextContents();
  assert.equal(bars.length, 30);
  bars.forEach((text, i) => assert.match(text, i < 3 ? /\d GFLOP\/s/ : /\d GB\/s/));
  await page.locator(".operation summary").first().click();
  assert.match(await page.locator(".operation .kernels").first().innerText(), /gemm/);

  await page.selectOption("#size", "1");
  await tick(page, []);
  await press(page, "Run");
  assert.deepEqual(await page.locator(".operation > .stack > .bars .bar").allTextContents(), bars);
  assert.equal(await page.textContent("#about"), "Small size, on CPU, WebGPU, and WebGL2: 30 of 30 timings.");

  await page.selectOption("#size", "32");
  await tick(page, ["cpu"]);
  await stopStuckWorker(page, () => page.click("#run"), 2);
  assert.equal(await page.textContent("#about"), "Small size, on CPU: stopped after 1 of 10 timings.");
});

test("the profiler lists a training step's kernels on every backend", async (t) => {
  const page = await open(t, "operations");
  await page.selectOption("#model", "mnist-cnn");
  await page.fill("#batch", "4");
  for (const backend of ["cpu", "webgpu", "webgl"]) {
    await page.selectOption("#backend", backend);
    await press(page, "Profile");
    assert.deepEqual(await alerts(page), []);
    const kernels = await page.locator("#kernels .bar").allTextContents();
    assert.match(await page.textContent("#total"), new RegExp(`^${kernels.length} kernels`));
    // On WebGL2, Adam has kernels of its own.
    const update = backend === "webgl" ? "fc, update: map" : "fc, backward+update: gemm";
    const backward = `conv2, backward: ${backend === "cpu" ? "pooled gradient" : "conv"}`;
    for (const row of ["conv1, forward: conv", backward, "loss, forward: ", update]) {
      assert.ok(
        kernels.some((text) => text.includes(row)),
        `${backend} has no "${row}"`,
      );
    }
  }

  const total = await page.textContent("#total");
  assert.match(total, /for mnist-cnn with a batch of 4, on WebGL2\.$/);
  await page.selectOption("#backend", "cpu");
  await Promise.all([workerOf(page).waitForEvent("close"), stopStuckWorker(page, () => page.click("#profile"))]);
  assert.equal(await page.textContent("#total"), total);
  await press(page, "Profile");
  assert.match(await page.textContent("#total"), /on CPU\.$/);
});
