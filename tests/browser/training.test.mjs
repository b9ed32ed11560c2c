import { EVERY_BACKEND, EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

testSuite("training", EVERY_BUILD);
testSuite("files", EVERY_BACKEND);
testSuite("across-backends", ONCE);
