import { EVERY_BACKEND, EVERY_BUILD, testSuite } from "./harness.mjs";

// One browser runs both, since they share most of their shaders.
testSuite("language/models,language/gguf", EVERY_BUILD);
testSuite("language/sampling", EVERY_BACKEND);
