import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

const suites = (...names) => names.map((name) => `adapters/${name}`).join(",");
/** The first rounds least, so its answers are the tightest. The second splits the products. */
const OTHER_BUILDS = EVERY_BUILD.filter(({ name }) => ["cpu-simd", "cpu-threads"].includes(name));

// One browser runs these, since they share many of their shaders.
testSuite(suites("language", "quantised", "recomputing", "switching", "classifiers"), EVERY_BACKEND);
testSuite(suites("quantised"), OTHER_BUILDS);
testSuite(suites("trainer", "files", "refusals", "batches"), ONCE);
