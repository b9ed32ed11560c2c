// Part of `npm run test:adapters`: the recipe of docs/adapters.md teaches SmolLM2 a task, on the CPU.
import "./relaxed-simd.mjs";
import assert from "node:assert/strict";
import { test } from "node:test";
import { EXAM, HARDER_EXAM, LESSONS, examine, teach } from "./orders.js";
import { download, rlx } from "./support.mjs";

test("100 examples take SmolLM2 at q4 from under 20% right to over 90%", async (t) => {
  const model = await rlx.loadLanguageModel(await download("HuggingFaceTB/SmolLM2-135M-Instruct"), { precision: "q4" });
  t.after(() => model.dispose());
  const taught = new Set(LESSONS.map((messages) => messages.at(-1).content));
  assert.ok(!EXAM.some((messages) => taught.has(messages.at(-1).content)), "the exam has an order that is taught");
  const before = await examine(model, EXAM);
  const seconds = await teach(model);
  const after = await examine(model, EXAM);
  t.diagnostic(`${(100 * before).toFixed(1)}% before and ${(100 * after).toFixed(1)}% after ${seconds.toFixed(0)} s`);
  t.diagnostic(`${(100 * (await examine(model, HARDER_EXAM))).toFixed(1)}% with new goods and towns`);
  assert.ok(before < 0.2, `${before} were right before`);
  assert.ok(after > 0.9, `${after} were right after`);
});
