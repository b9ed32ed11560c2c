import { EVERY_BUILD, testSuite } from "./harness.mjs";

testSuite("attention", EVERY_BUILD);
