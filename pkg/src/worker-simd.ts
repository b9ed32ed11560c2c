// The worker script of the threaded build without relaxed SIMD.
import { runThread } from "./core/serve.js";
import { initSync, serve } from "./generated/simd-threads.js";

runThread(initSync, serve);
