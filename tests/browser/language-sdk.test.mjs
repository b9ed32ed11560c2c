import { EVERY_BACKEND, ONCE, testSuite } from "./harness.mjs";
import { mockHub } from "./mock-hub.mjs";
import { watchDevices } from "./watch-devices.mjs";

testSuite("language/loading,language/text", ONCE, mockHub);
testSuite("language/calls", EVERY_BACKEND, { before: (page) => page.addInitScript(watchDevices) });
