import assert from "node:assert/strict";
import { test } from "node:test";
import { alerts, loseDevice, press, status, tick, useSite } from "./site.mjs";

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
    assert.ok(
      kernels.some((text) => text.includes("conv")),
      backend,
    );
  }
});
