// Import this before Rlx. Node 20 keeps relaxed SIMD behind a flag, and would otherwise get the simd128 build, which
// rounds less than the one that most browsers run. Its baseline compiler gets the relaxed dot products wrong.
import { setFlagsFromString } from "node:v8";

if (process.versions.node.startsWith("20.")) {
  setFlagsFromString("--experimental-wasm-relaxed-simd");
  setFlagsFromString("--no-liftoff");
}
