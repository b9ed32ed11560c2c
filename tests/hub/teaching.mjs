// Part of `npm run test:adapters`: the recipe of docs/adapters.md teaches SmolLM2 a task, on the CPU.
import { downloadRepository } from "../../scripts/models.mjs";
import { ONCE, testSuite } from "../browser/harness.mjs";

testSuite("adapters/teaching", ONCE, async () => ({
  mounts: { "/smollm2/": await downloadRepository("HuggingFaceTB/SmolLM2-135M-Instruct") },
  query: { timeout: 1800 },
}));
