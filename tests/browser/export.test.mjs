import { EVERY_BACKEND, ONCE, testSuite } from "./harness.mjs";

testSuite("export", EVERY_BACKEND);
testSuite("onnx-text", ONCE);
