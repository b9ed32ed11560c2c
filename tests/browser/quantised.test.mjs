import { EVERY_BUILD, testSuite } from "./harness.mjs";

testSuite("quantised", EVERY_BUILD);
