// Bundles page/ and the peers into bench/dist, which any static server can serve.
import { build } from "esbuild";
import { copyFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { installPackages } from "../scripts/shell.mjs";

const HERE = import.meta.dirname;
const TFJS = "node_modules/@tensorflow/tfjs-backend-wasm/dist/tfjs-backend-wasm";
const ORT = "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded";
const ASSETS = [
  "page/index.html",
  "node_modules/@wllama/wllama/esm/wasm/wllama.wasm",
  ...["", "-simd", "-threaded-simd"].map((build) => `${TFJS}${build}.wasm`),
  ...["mjs", "wasm", "asyncify.mjs", "asyncify.wasm"].map((ending) => `${ORT}.${ending}`),
];

/** The site expects Rlx in rlx/, any earlier build in released/, and the models in models/. */
export async function buildSite(outdir = join(HERE, "dist")) {
  installPackages(HERE);
  rmSync(outdir, { recursive: true, force: true });
  await build({
    entryPoints: ["rlx", "tfjs", "jax", "ort", "wllama", "ceiling"].map((peer) => join(HERE, "page", `${peer}.js`)),
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    minifyWhitespace: true,
    conditions: ["onnxruntime-web-use-extern-wasm"],
  });
  for (const file of ASSETS) copyFileSync(join(HERE, file), join(outdir, basename(file)));
  return outdir;
}
