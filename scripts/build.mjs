// `npm run build`: compiles the crate three ways and bundles the SDK, into pkg/dist.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, posix, resolve } from "node:path";
import { parseArgs } from "node:util";
import { publish, readFiles } from "./files.mjs";
import { ROOT, fail, installPackages, run } from "./shell.mjs";
import { BACKENDS, BUILDS, compile, stageOf } from "./wasm.mjs";

const USAGE = `npm run build -- [options]
  --no-webgpu, --no-webgl  leave a backend out
  --out DIR                write there instead of pkg/dist
  --only relaxed[,simd]    compile these builds only; the others keep their earlier output
  --no-opt                 skip wasm-opt
  --no-types               skip the type declarations
  --js                     compile no Rust; bundle the SDK with the earlier output`;

const SOURCE = join(ROOT, "pkg/src");

function readOptions() {
  const switches = ["no-webgpu", "no-webgl", "no-opt", "no-types", "js", "help"].map((name) => [
    name,
    { type: "boolean" },
  ]);
  try {
    return parseArgs({
      options: { ...Object.fromEntries(switches), out: { type: "string" }, only: { type: "string" } },
    }).values;
  } catch (error) {
    return fail(`${error.message}\n${USAGE}`);
  }
}

/** For each build, the path of its output without the extension. One that was never compiled borrows another's. */
function locateOutputs(backends) {
  const stem = (name) => join(stageOf(name, backends), name);
  const compiled = Object.keys(BUILDS).filter((name) => existsSync(`${stem(name)}.js`));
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
    [".js", ".d.ts"].map((extension) => [name + extension, readFileSync(stem + extension)]),
  );
  publish(join(SOURCE, "generated"), new Map(files));
}

async function bundle(outputs) {
  const { build } = await import("esbuild");
  const glue = {
    name: "glue",
    setup: ({ onResolve }) =>
      onResolve({ filter: /\/generated\/\w+\.js$/ }, ({ path }) => ({ path: `${outputs[basename(path, ".js")]}.js` })),
  };
  const { outputFiles, metafile } = await build({
    entryPoints: { rlx: join(SOURCE, "rlx.ts"), "rlx-worker": join(SOURCE, "worker.ts") },
    chunkNames: "rlx-[name]-[hash]",
    outdir: "dist",
    bundle: true,
    splitting: true,
    minify: true,
    format: "esm",
    target: "es2022",
    external: ["node:*"],
    plugins: [glue],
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

const options = readOptions();
if (options.help) {
  console.log(USAGE);
  process.exit();
}
const backends = BACKENDS.filter((backend) => !options[`no-${backend}`]);
const names = options.js ? [] : (options.only?.split(",") ?? Object.keys(BUILDS));
for (const name of names) if (!(name in BUILDS)) fail(`--only takes ${Object.keys(BUILDS).join(", ")}, not "${name}"`);

installPackages();
for (const name of names) compile(name, { backends, optimise: !options["no-opt"] });
const outputs = locateOutputs(backends);
if (backends.length === BACKENDS.length || !existsSync(join(SOURCE, "generated"))) exposeGlue(outputs);

const files = new Map([
  ...Object.entries(outputs).map(([name, stem]) => [`rlx-${name}.wasm`, readFileSync(`${stem}_bg.wasm`)]),
  // The entry points go last, so that what they import is there before them.
  ...(await bundle(outputs)).reverse(),
  ...(options["no-types"] ? [] : declarations()),
]);
const out = options.out ? resolve(process.env.INIT_CWD ?? ".", options.out) : join(ROOT, "pkg/dist");
// A folder named with --out may hold the user's own files.
publish(out, files, (name) => /^rlx-.*\.js$/.test(name) || (!options.out && !options["no-types"]));
console.error(`rlx: built ${out}`);
