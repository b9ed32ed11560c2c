// Moves the hub's architectures out of a wasm module, so that a page which loads no hub model does not download them.
// pkg/src/pretrained/code.ts adds them back.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { functionsOf, withNames } from "./binary.mjs";
import { runAsync, which } from "./shell.mjs";
import { needWasmOpt } from "./toolchain.mjs";

const LATER =
  /^(pretrained|language|gguf)handle_|^<?rlx\[\w+\]::(models::(?!vision::)|\w+::(language|gguf|sampling|banded)::)/;
/** A smaller function may have been merged with an equal one that the rest of the module calls. */
const FEWEST_BYTES = 200;

/**
 * Rewrites the file `wasm`, which must still have its functions' names, and gives the module that was split off. The
 * npm package of binaryen has no wasm-split, and then the module stays whole.
 */
export async function splitOffModels(wasm, features) {
  const splitter = which("wasm-split", dirname(needWasmOpt()));
  if (!splitter) {
    console.error("rlx: there is no wasm-split beside wasm-opt, so every page will download the hub's architectures");
    return Buffer.alloc(0);
  }
  const functions = functionsOf(readFileSync(wasm));
  const moved = functions.filter(({ name, body }) => LATER.test(name) && body.length >= FEWEST_BYTES);
  // Rust's names have commas, which the list cannot.
  writeFileSync(
    wasm,
    withNames(
      readFileSync(wasm),
      functions.map(({ index }) => [index, `f${index}`]),
    ),
  );
  const second = join(dirname(wasm), "models.wasm");
  const list = moved.map(({ index }) => `f${index}`).join();
  const naming = ["--import-namespace=core", "--export-prefix=%", "--no-placeholders"];
  await runAsync(splitter, [wasm, "-o1", wasm, "-o2", second, `--split-funcs=${list}`, ...naming, ...features]);
  const bytes = readFileSync(second);
  rmSync(second);
  return bytes;
}
