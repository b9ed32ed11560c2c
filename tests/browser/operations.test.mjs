import { EVERY_BUILD, testSuite } from "./harness.mjs";

testSuite("operations", EVERY_BUILD);
testSuite("edge-cases", EVERY_BUILD);
testSuite("sessions", EVERY_BUILD);
