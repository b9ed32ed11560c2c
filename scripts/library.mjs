// The steps that make the library: compiling the wasm builds, and bundling the SDK with them.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, posix } from "node:path";
import { publish, readFiles } from "./files.mjs";
import { ROOT, fail, installPackages, run } from "./shell.mjs";
import { needRust, needWasmOpt } from "./toolchain.mjs";
import { BACKENDS, BUILDS, compile, stageOf } from "./wasm.mjs";

export const DIST = join(ROOT, "pkg/dist");
const SOURCE = join(ROOT, "pkg/src");

/** For each build, the path of its output without the extension. One that was never compiled borrows another's. */
function locateOutputs(backends) {
  const stem = (name) => join(stageOf(name, backends), name);
  const compiled = Object.keys(BUILDS).filter((name) => existsSync(`${stem(name)}-models.js`));
  if (!compiled.length) fail("there is no wasm to bundle yet: run `npm run build` without --js");
  return Object.fromEntries(
    Object.keys(BUILDS).map((name) => {
      if (compiled.includes(name)) return [name, stem(name)];
      console.error(`rlx: the ${name} build is a copy of ${compiled[0]}; run a full build before shipping`);
      return [name, stem(compiled[0])];
    }),
  );
}

/** Puts the glue where the SDK's imports point, for tsc and editors. */
function exposeGlue(outputs) {
  const files = Object.entries(outputs).flatMap(([name, stem]) =>
    [".js", ".d.ts", "-models.js", "-models.d.ts"].map((ending) => [name + ending, readFileSync(stem + ending)]),
  );
  publish(join(SOURCE, "generated"), new Map(files));
}

/** The modules that a page fetches on first use. */
const LATE =
  /[\\/]pkg[\\/]src[\\/]((adapters|export|hub|language|onnx|pretrained|tokenizer)[\\/].*|images[\\/]batch)\.ts$/;

/**
 * esbuild makes a chunk for each set of importers, which would cut the first download into many small files that compress
 * badly. It stays in one piece when every late module imports all of it.
 */
const keepTogether = {
  name: "keep-together",
  setup: ({ onLoad }) =>
    onLoad({ filter: LATE }, ({ path }) => ({
      contents: `${readFileSync(path, "utf8")}\nimport ${JSON.stringify(join(SOURCE, "rlx.ts"))};`,
      loader: "ts",
    })),
};

async function bundle(outputs) {
  const { build } = await import("esbuild");
  const glue = {
    name: "glue",
    setup: ({ onResolve }) =>
      onResolve({ filter: /\/generated\/[\w-]+\.js$/ }, ({ path }) => {
        const [, name, ending] = /^(.*?)((?:-models)?\.js)$/.exec(basename(path));
        return { path: outputs[name] + ending };
      }),
  };
  const { outputFiles, metafile } = await build({
    entryPoints: {
      rlx: join(SOURCE, "rlx.ts"),
      "rlx-worker": join(SOURCE, "worker.ts"),
      "rlx-worker-simd": join(SOURCE, "worker-simd.ts"),
    },
    chunkNames: "rlx-[name]-[hash]",
    outdir: "dist",
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    target: "es2022",
    external: ["node:*"],
    plugins: [glue, keepTogether],
    // wasm-bindgen lists the same import twice.
    logOverride: { "duplicate-object-key": "silent" },
    metafile: true,
    write: false,
  }).catch(() => fail("bundling the SDK failed"));
  for (const [file, { imports }] of Object.entries(metafile.inputs)) {
    const builtin = imports.find(({ path, kind }) => path.startsWith("node:") && kind !== "dynamic-import");
    if (builtin) fail(`${file} imports ${builtin.path} statically, which no browser can load`);
  }
  return outputFiles.map(({ path, contents }) => [basename(path), contents]);
}

/** The declarations that rlx.d.ts reaches. The rest are private. */
function declarations() {
  const folder = mkdtempSync(join(tmpdir(), "rlx-types-"));
  const emit = ["--noEmit", "false", "--declaration", "--emitDeclarationOnly", "--rootDir", SOURCE, "--outDir", folder];
  run(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc"), "-p", ROOT, ...emit]);
  const all = readFiles(folder);
  rmSync(folder, { recursive: true });
  const reached = new Set(["rlx.d.ts"]);
  const read = (name) => all.get(name) ?? readFileSync(join(SOURCE, name));
  for (const name of reached) {
    for (const [, path] of String(read(name)).matchAll(
      /^(?!\s*\/?\*).*?(?:from |import\()"(\.[^"]*?)(?:\.[jt]s)?"/gm,
    )) {
      reached.add(posix.join(posix.dirname(name), `${path}.d.ts`));
    }
  }
  return [...reached].map((name) => [name, read(name)]);
}

async function writeLibrary({ backends, types, out }) {
  const outputs = locateOutputs(backends);
  if (backends.length === BACKENDS.length || !existsSync(join(SOURCE, "generated"))) exposeGlue(outputs);
  const files = new Map([
    ...Object.entries(outputs).map(([name, stem]) => [`rlx-${name}.wasm`, readFileSync(`${stem}_bg.wasm`)]),
    // The entry points go last, so that what they import is there before them.
    ...(await bundle(outputs)).reverse(),
    ...(types ? declarations() : []),
  ]);
  // Any other folder may hold the user's own files.
  publish(out, files, (name) => /^rlx-.*\.js$/.test(name) || (out === DIST && types));
}

/** For `runSteps`. The builds that are not in `names` keep their earlier output. */
export function librarySteps({
  names = Object.keys(BUILDS),
  backends = BACKENDS,
  optimise = true,
  types = true,
  out = DIST,
}) {
  function findTools() {
    needRust();
    if (optimise) needWasmOpt();
  }
  const rust = [
    ["finding Rust and the wasm tools, and fetching what is missing", findTools],
    ["compiling Rust to WebAssembly, which takes minutes the first time", () => compile(names, { backends, optimise })],
  ];
  return [
    ["installing npm packages, if any are missing", installPackages],
    ...(names.length > 0 ? rust : []),
    ["bundling the library", () => writeLibrary({ backends, types, out })],
  ];
}
