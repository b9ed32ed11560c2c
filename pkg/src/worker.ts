// The worker script of the threaded build with relaxed SIMD.
import { runThread } from "./core/serve.js";
import { initSync, serve } from "./generated/threads.js";

runThread(initSync, serve);
