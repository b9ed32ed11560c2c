import { EVERY_BUILD, ONCE, testSuite } from "./harness.mjs";

testSuite("vision", EVERY_BUILD);
// An epoch is too slow for a software GPU. On a real one, open run.html?suite=mnist&backend=webgpu.
testSuite("mnist", ONCE);
