import assert from "node:assert/strict";
import { join, relative } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { DIST, EVERY_BACKEND, ONCE, testSuite } from "./harness.mjs";
import { mockHub } from "./mock-hub.mjs";
import { downloadMiniLm, withModels } from "./models.mjs";

testSuite("hub", ONCE, mockHub);
testSuite("bert", EVERY_BACKEND, withModels);
testSuite("bert-training", EVERY_BACKEND);
testSuite("resnet", EVERY_BACKEND, withModels);
testSuite("pictures", ONCE, withModels);
testSuite("images", ONCE);

test("Node loads a model from a folder, by path or file URL", async () => {
  const { Rlx } = await import(pathToFileURL(join(DIST, "rlx.js")));
  const [rlx, folder] = [await Rlx.init(), await downloadMiniLm()];
  for (const source of [folder, `./${relative(".", folder)}`, pathToFileURL(folder)]) {
    const bert = await rlx.loadBert(source);
    const { data } = await bert.embed(["The cat sits on the mat.", "A feline rests on a rug.", "Rates rose again."]);
    const cosine = (row) => data.subarray(0, 384).reduce((sum, x, i) => sum + x * data[row * 384 + i], 0);
    assert.ok(cosine(1) > 0.4 && cosine(2) < 0.2, `${cosine(1)} and ${cosine(2)}`);
    bert.dispose();
  }
  await assert.rejects(rlx.loadBert(join(folder, "absent")), { code: "argument", message: /absent.config\.json/ });
});
