import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

const suites = (...names) => names.map((name) => `adapters/${name}`).join(",");

// One browser runs these, since they share most of their shaders.
testSuite(suites("language", "quantised", "recomputing", "switching"), EVERY_BACKEND);
testSuite(
  suites("quantised"),
  EVERY_BUILD.filter((target) => !EVERY_BACKEND.includes(target)),
);
testSuite(suites("classifiers"), EVERY_BACKEND);
testSuite(suites("trainer", "files", "refusals", "batches"), ONCE);
