// Moves the hub's architectures and the language models out of a wasm module, so that a page which loads neither does
// not download them. pkg/src/pretrained/code.ts adds them back.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { exportedFunctions, functionsOf, startOf, tableOf, withData, withNames, withoutSections } from "./binary.mjs";
import { unreached } from "./relocations.mjs";
import { fail, output, runAsync, which } from "./shell.mjs";
import { needWasmOpt } from "./toolchain.mjs";

/** The exports that only a loader calls. */
const LATER_EXPORTS = /^(__wbg_)?(pretrained|language|gguf|adapter)handle_/;
/**
 * The functions of the backends' modules named `cached`, which only a language model's kernels lead to, and of
 * `autodiff::again`, which only an adapter does. Each is matched plain and mangled.
 */
const LATER_FUNCTIONS = [
  /^rlx\[\w+\]::backend::\w+::cached::|^_RNv(Nt)+Cs\w+_3rlx7backend\d\w+6cached\d/,
  /^<rlx\[\w+\]::autodiff::again::Again>::|^_RNvM\w*Cs\w+_3rlx8autodiff5again/,
];
/** A smaller function may have been merged with an equal one that the rest of the module calls. */
const FEWEST_BYTES = 200;

/** The npm package of binaryen has none, and then the module stays whole. */
const findSplitter = () => which("wasm-split", dirname(needWasmOpt()));

/** For an export, or for a function, whose name may be mangled. */
function isLater({ name, body }) {
  return body
    ? LATER_FUNCTIONS.some((later) => later.test(name)) && body.length >= FEWEST_BYTES
    : LATER_EXPORTS.test(name);
}

/**
 * From the linker's module, one without its relocations. If it will be split, it also lacks the constants that move, which
 * `later` has, together with the slots of the table that nothing else uses.
 */
export function splitOffConstants(linked, willSplit) {
  const { constants, slots } = willSplit && findSplitter() ? unreached(linked, isLater) : { constants: [] };
  const copies = constants.map(({ address, bytes }) => ({ address, bytes: Buffer.from(bytes) }));
  for (const { bytes } of constants) bytes.fill(0);
  return { module: withoutSections(linked, /^(linking$|reloc\.)/), later: { constants: copies, slots } };
}

/** The indices of the functions that can run before the rest is added. In the file, each is named by its index. */
function neededAtOnce(wasm, features, functions, laterSlots) {
  const graph = output(needWasmOpt(), [wasm, "--print-call-graph", "--quiet", ...features], { maxBuffer: 1 << 26 });
  if (!graph) fail("wasm-opt could not list the calls in the module");
  const calls = [...graph.matchAll(/"f(\d+)" -> "f(\d+)"/g)].map(([, from, to]) => [Number(from), Number(to)]);
  const roots = [
    ...exportedFunctions(readFileSync(wasm)).filter((each) => !isLater(each)),
    ...tableOf(readFileSync(wasm)).filter(({ slot }) => !laterSlots.has(slot)),
    ...startOf(readFileSync(wasm)),
  ];
  const needed = new Set(roots.map(({ index }) => index));
  for (const caller of needed) {
    for (const [from, to] of calls) if (from === caller && !isLater(functions[to])) needed.add(to);
  }
  return needed;
}

/** Rewrites the file `wasm`, which must still have its functions' names, and gives the module that was split off. */
export async function splitOffModels(wasm, features, { constants, slots }) {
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
  const needed = neededAtOnce(wasm, features, functions, slots);
  const moved = functions.filter(({ index, body }) => body.length > 0 && !needed.has(index));
  const second = join(dirname(wasm), "models.wasm");
  const list = moved.map(({ index }) => `f${index}`).join();
  const naming = ["--import-namespace=core", "--export-prefix=%", "--no-placeholders"];
  await runAsync(splitter, [wasm, "-o1", wasm, "-o2", second, `--split-funcs=${list}`, ...naming, ...features]);
  const bytes = readFileSync(second);
  rmSync(second);
  return withData(bytes, constants);
}
