import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

testSuite("layers", EVERY_BUILD);
testSuite("layer-options", ONCE);
testSuite("named-inputs", EVERY_BACKEND);
testSuite("input-errors", ONCE);
testSuite("model-call", EVERY_BACKEND);
testSuite("kept-results", EVERY_BACKEND);
