import assert from "node:assert/strict";
import { test } from "node:test";
import { alerts, press, status, useSite } from "./site.mjs";

const open = useSite();

test("the home page lists the backends and leads to every page", async (t) => {
  const page = await open(t, "index");
  await page
    .getByText(/WebAssembly .*SIMD/)
    .last()
    .waitFor();
  await page.locator(".backend").nth(2).waitFor();
  assert.deepEqual(await page.locator(".backend .series").allTextContents(), ["CPU", "WebGPU", "WebGL2"]);
  const links = await page.locator("a.card").evaluateAll((cards) => cards.map(({ href }) => href));
  assert.equal(links.length, 6);
  for (const link of links) assert.ok((await page.request.get(link)).ok(), link);
});

test("the home page can be tried again, and gives a missing backend no coloured dot", async (t) => {
  const beforeLoad = async (page) => {
    await page.context().route("**/home-worker.js", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: `delete WorkerNavigator.prototype.gpu;${await response.text()}` });
    });
    await page.context().route("**/home-worker.js", (route) => route.abort(), { times: 1 });
  };
  const page = await open(t, "index", { beforeLoad });
  await page.getByRole("button", { name: "Try again" }).click();
  await page.getByText(/^Not available/).waitFor();
  const dots = await page
    .locator(".series")
    .evaluateAll((labels) => labels.map((label) => getComputedStyle(label, "::before").backgroundColor));
  assert.deepEqual(
    dots.map((colour) => colour === "rgba(0, 0, 0, 0)"),
    [false, true, false],
  );
});

test("a failed start is offered again, and Run begins with it", async (t) => {
  const beforeLoad = (page) => page.context().route("**/*.wasm", (route) => route.abort());
  const page = await open(t, "benchmark", { beforeLoad });
  await page.fill("#steps", "2");
  await press(page, "Run");
  assert.match((await alerts(page)).join("\n"), /^The page did not start: .*wasm.*$/);
  await page.context().unroute("**/*.wasm");
  await press(page, "Try again");
  assert.deepEqual([await status(page), await alerts(page)], ["Ready.", []]);
  assert.equal(await page.locator("#backends input").count(), 3);
});

test("the home page's example trains", async (t) => {
  const page = await open(t, "index");
  const code = (await page.textContent("pre code")).replace(/^import .*/, "");
  const data =
    "const images = { data: new Float32Array(784), shape: [1, 1, 28, 28] }, labels = { data: [3], shape: [1] };";
  const body = `import Rlx from "./rlx.js"; ${data} ${code} export default await trainer.loss();`;
  await page.route("**/example.js", (route) => route.fulfill({ contentType: "text/javascript", body }));
  const loss = await page.evaluate(async () => (await import("./example.js")).default);
  assert.ok(Math.abs(loss - Math.log(10)) < 0.5, String(loss));
});

for (const name of ["index", "benchmark", "operations", "chat", "search", "teach", "onnx"]) {
  test(`${name} fits a phone, names its controls, keeps ?hub= and follows the colour scheme`, async (t) => {
    const page = await open(t, name, { viewport: { width: 340, height: 700 } });
    assert.deepEqual(await alerts(page), []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
    const hubs = await page
      .locator("a:not(.skip)")
      .evaluateAll((links) => links.map(({ href }) => new URL(href).searchParams.get("hub")));
    assert.deepEqual([...new Set(hubs)], ["/hub"]);
    const unnamed = await page
      .locator("button, input, select, textarea")
      .evaluateAll((controls) =>
        controls
          .filter(
            (control) =>
              !control.labels.length &&
              !control.ariaLabel &&
              !(control.type in { button: 1, submit: 1 } && control.textContent),
          )
          .map((control) => control.outerHTML),
      );
    assert.deepEqual(unnamed, []);
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
  });
}
