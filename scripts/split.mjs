// Moves the hub's architectures and the language models out of a wasm module, so that a page which loads neither does
// not download them. pkg/src/pretrained/code.ts adds them back.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { functionsOf, withData, withNames, withoutSections } from "./binary.mjs";
import { laterConstants } from "./relocations.mjs";
import { fail, output, runAsync, which } from "./shell.mjs";
import { needWasmOpt } from "./toolchain.mjs";

/** The exports that only a loader calls. */
const LATER_EXPORTS = /^(__wbg_)?(pretrained|language|gguf)handle_/;
/** The modules that only those reach, though the table or a backend's `match` may lead to them too. */
const LATER_MODULES = /^<?rlx\[\w+\]::(models::(?!vision::)|[\w:]+::(language|gguf|sampling|cached)::)/;
/** The same in the linker's mangled names, where only a `match` matters. */
const LATER_MANGLED = /^_RNv(Nt)+Cs\w+_3rlx7backend\d\w+6cached\d/;
/** A smaller function may have been merged with an equal one that the rest of the module calls. */
const FEWEST_BYTES = 200;

/** The npm package of binaryen has none, and then the module stays whole. */
const findSplitter = () => which("wasm-split", dirname(needWasmOpt()));

/** From the linker's module, one without its relocations and, if it will be split, without the `constants` that move. */
export function splitOffConstants(linked, willSplit) {
  const isLater = ({ name, body }) =>
    body ? LATER_MANGLED.test(name) && body.length >= FEWEST_BYTES : LATER_EXPORTS.test(name);
  const runs = willSplit && findSplitter() ? laterConstants(linked, isLater) : [];
  const constants = runs.map(({ address, bytes }) => ({ address, bytes: Buffer.from(bytes) }));
  for (const { bytes } of runs) bytes.fill(0);
  return { module: withoutSections(linked, /^(linking$|reloc\.)/), constants };
}

/** The functions, named by their numbers, that can run without a call of one for which `isLater` holds. */
function neededAtOnce(wasm, features, isLater) {
  const graph = output(needWasmOpt(), [wasm, "--print-call-graph", "--quiet", ...features], { maxBuffer: 1 << 26 });
  if (!graph) fail("wasm-opt could not list the calls in the module");
  const calls = [...graph.matchAll(/"f(\d+)" -> "f(\d+)"/g)].map(([, from, to]) => [Number(from), Number(to)]);
  // Exports are grey in the drawing, and the table's entries are rounded.
  const entries = [...graph.matchAll(/"f(\d+)" \[.*(gray|rounded)/g)].map(([, index]) => Number(index));
  const needed = new Set(entries.filter((index) => !isLater(index)));
  for (const caller of needed) for (const [from, to] of calls) if (from === caller && !isLater(to)) needed.add(to);
  return needed;
}

/** Rewrites the file `wasm`, which must still have its functions' names, and gives the module that was split off. */
export async function splitOffModels(wasm, features, constants) {
  const splitter = findSplitter();
  if (!splitter) {
    console.error("rlx: there is no wasm-split beside wasm-opt, so every page will download the hub's architectures");
    return Buffer.alloc(0);
  }
  const functions = functionsOf(readFileSync(wasm));
  // Rust's names have commas, which the list cannot.
  writeFileSync(
    wasm,
    withNames(
      readFileSync(wasm),
      functions.map(({ index }) => [index, `f${index}`]),
    ),
  );
  const isLater = functions.map(
    ({ name, body }) => (LATER_EXPORTS.test(name) || LATER_MODULES.test(name)) && body.length >= FEWEST_BYTES,
  );
  const needed = neededAtOnce(wasm, features, (index) => isLater[index]);
  const moved = functions.filter(({ index, body }) => body.length > 0 && !needed.has(index));
  const second = join(dirname(wasm), "models.wasm");
  const list = moved.map(({ index }) => `f${index}`).join();
  const naming = ["--import-namespace=core", "--export-prefix=%", "--no-placeholders"];
  await runAsync(splitter, [wasm, "-o1", wasm, "-o2", second, `--split-funcs=${list}`, ...naming, ...features]);
  const bytes = readFileSync(second);
  rmSync(second);
  return withData(bytes, constants);
}
