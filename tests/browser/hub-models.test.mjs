import { EVERY_BACKEND, ONCE, testSuite } from "./harness.mjs";
import { mockHub } from "./mock-hub.mjs";

testSuite("architectures", EVERY_BACKEND);
testSuite("tokenizers,hub-tasks,text-tuning", ONCE);
testSuite("hub-loading", ONCE, mockHub);
