import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

testSuite("operations", EVERY_BUILD);
testSuite("edge-cases", EVERY_BUILD);
testSuite("exactness", EVERY_BACKEND);
testSuite("large-pools", EVERY_BACKEND);
testSuite("sessions", EVERY_BUILD);
testSuite("indices", EVERY_BACKEND);
testSuite("operation-arguments", ONCE);
testSuite("ignored", ONCE);
