import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

testSuite("training", EVERY_BUILD);
testSuite("accumulation", EVERY_BACKEND);
testSuite("metrics", EVERY_BACKEND);
testSuite("early-stopping", EVERY_BACKEND);
testSuite("spoilt-training", EVERY_BACKEND);
testSuite("profiles", EVERY_BACKEND);
testSuite("fit", ONCE);
testSuite("trainer-options", ONCE);
testSuite("files", EVERY_BACKEND);
testSuite("partial-loading", ONCE);
testSuite("tied-weights", ONCE);
testSuite("across-backends", ONCE);
