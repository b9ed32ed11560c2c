import assert from "node:assert/strict";
import { test } from "node:test";
import { BUDGET, downloads } from "../../scripts/size.mjs";

test("a page that trains a model stays within the download budget, whichever build it gets", async (t) => {
  for (const [build, files] of Object.entries(await downloads())) {
    const total = files.reduce((sum, { gzipped }) => sum + gzipped, 0);
    t.diagnostic(`${build}: ${total} bytes gzipped`);
    assert.deepEqual(
      files.map(({ name }) => name).filter((name) => name.endsWith(".wasm")),
      [`rlx-${build}.wasm`],
    );
    assert.ok(
      total <= BUDGET,
      `${build}: ${total} bytes is over ${BUDGET}; \`npm run size\` shows what takes the space`,
    );
  }
});
