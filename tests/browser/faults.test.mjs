import { EVERY_BACKEND, EVERY_BUILD, testSuite } from "./harness.mjs";
import { withModels } from "./models.mjs";
import { watchDevices } from "./watch-devices.mjs";

const GPUS = EVERY_BACKEND.filter(({ backend }) => backend !== "cpu");

testSuite("lifetimes", EVERY_BUILD);
testSuite("limits", EVERY_BACKEND);
testSuite("lost-device", GPUS, { before: (page) => page.addInitScript(watchDevices) });
testSuite("failed-shaders", GPUS);
testSuite("sharing", EVERY_BACKEND);
testSuite("properties", EVERY_BACKEND);
testSuite("budgets", EVERY_BACKEND, withModels);
