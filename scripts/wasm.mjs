// Compiles the crate to its four wasm builds: cargo, then wasm-bindgen, then wasm-opt and wasm-split.
import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { shortenNames } from "./binary.mjs";
import { withOrderedNames } from "./order.mjs";
import { TARGET, announce, runAsync } from "./shell.mjs";
import { splitOffConstants, splitOffModels } from "./split.mjs";
import { WASM_TARGET, needBindgen, needWasmOpt, sysroot } from "./toolchain.mjs";

const SHARED_MEMORY = [
  "--shared-memory",
  "--import-memory",
  "--max-memory=4294967296",
  ...["__wasm_init_tls", "__tls_size", "__tls_align", "__tls_base", "__heap_base"].map((name) => `--export=${name}`),
];

/** One unknown instruction fails a whole module, so each level of browser support gets its own. */
export const BUILDS = {
  simd: { relaxed: false, shared: false },
  relaxed: { relaxed: true, shared: false },
  "simd-threads": { relaxed: false, shared: true },
  threads: { relaxed: true, shared: true },
};

const BASELINE = [
  "simd",
  "bulk-memory",
  "nontrapping-float-to-int",
  "sign-ext",
  "mutable-globals",
  "reference-types",
  "multivalue",
];
// V8 does not swap optimised code into a running call. A micro-kernel inlined into its long-running driver
// would stay in the baseline tier for the whole of the first large multiplication.
const WASM_OPT = ["-O3", "-O3", "--one-caller-inline-max-function-size", "0", "--debuginfo", "--strip-dwarf"];
/** Functions whose locals are numbered alike compress better. */
const TIDY_LOCALS = ["--reorder-locals", "--coalesce-locals", "--reorder-locals"];

// V8 keeps a loop's instructions in the order given. LLVM's own order makes the gemm's register tile spill, and its
// strength reduction turns constant offsets into additions. Together these flags double the gemm's speed.
const CODEGEN = ["-pre-RA-sched=source", "-disable-lsr"];
// The kernels say what they need inlined. Inlining little else saves 6% of the download.
const INLINING = ["-inline-threshold=30", "-inlinehint-threshold=30"];
/** These only pass calls on to the browser, so they are compiled for size alone. */
const COLD_CRATES = { always: ["js-sys", "web-sys"], webgpu: ["wgpu", "wgpu-types"], webgl: ["glow"] };

export const BACKENDS = ["webgpu", "webgl"];
const labelOf = (name, backends) => [name, ...BACKENDS.filter((b) => !backends.includes(b))].join("-no-");

/** Where a build's glue and wasm wait to be bundled. */
export const stageOf = (name, backends) => join(TARGET, "stage", labelOf(name, backends));

const folderOf = (name, backends) => join(TARGET, labelOf(name, backends));

/**
 * Two builds that differ only in relaxed SIMD have compiled dependencies in common. Each needs a folder of its own, or
 * cargo would keep replacing one with the other, so a new folder starts as a copy of its twin's.
 */
function copyDependencies(name, backends) {
  const twin = Object.keys(BUILDS).find((other) => other !== name && BUILDS[other].shared === BUILDS[name].shared);
  const from = folderOf(twin, backends);
  const to = folderOf(name, backends);
  if (existsSync(to) || !existsSync(from)) return;
  cpSync(from, `${to}.new`, { recursive: true, preserveTimestamps: true });
  renameSync(`${to}.new`, to);
}

/** Gives the path of the module that cargo made. */
async function cargo(name, backends) {
  const { relaxed, shared } = BUILDS[name];
  const folder = folderOf(name, backends);
  // Relaxed SIMD is turned on for this crate alone, so that the standard library and the rest are compiled once.
  const features = shared ? "+simd128,+atomics,+bulk-memory" : "+simd128";
  const flags = [
    `-Ctarget-feature=${features}`,
    ...[...CODEGEN, ...INLINING].map((argument) => `-Cllvm-args=${argument}`),
    ...(shared ? SHARED_MEMORY.map((argument) => `-Clink-arg=${argument}`) : []),
    "-Zinline-mir=no",
    // A panic is then a bare trap, with no message. Native builds still have theirs.
    ...["-Zunstable-options", "-Cpanic=immediate-abort"],
    // The standard library's own messages may still hold source paths.
    `--remap-path-prefix=${process.env.CARGO_HOME ?? join(homedir(), ".cargo")}=cargo`,
    `--remap-path-prefix=${sysroot()}=rust`,
  ];
  const env = {
    ...process.env,
    CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f"),
    // A fifth smaller than level 3. The kernels inline and unroll by hand, so they are as fast.
    CARGO_PROFILE_RELEASE_OPT_LEVEL: "s",
    RUSTC_BOOTSTRAP: "1",
  };
  const args = [
    // Asking for the cdylib alone matters: cargo skips link-time optimisation when it also makes an rlib.
    ...["rustc", "--quiet", "--release", "--lib", "--crate-type", "cdylib"],
    ...["--target", WASM_TARGET, "--target-dir", folder],
    ...["--no-default-features", "--features", backends.join(",")],
    ...["always", ...backends]
      .flatMap((group) => COLD_CRATES[group])
      .map((crate) => `--config=profile.release.package.${crate}.opt-level="z"`),
    // The standard library is compiled too, with its smaller algorithms.
    ...["-Zbuild-std=std,panic_abort", "-Zbuild-std-features=optimize_for_size"],
    // A Rust program that uses the crate keeps its own allocator.
    ...["--", "--cfg=sdk"],
    // For scripts/relocations.mjs.
    "-Clink-arg=--emit-relocs",
    ...(relaxed ? ["-Ctarget-feature=+relaxed-simd"] : []),
  ];
  copyDependencies(name, backends);
  await runAsync("cargo", args, { env });
  return join(folder, WASM_TARGET, "release", "rlx.wasm");
}

/** Shrinks the wasm and the glue in `folder`, in place. Gives the module that is split off. */
async function shrink(name, folder, later) {
  const { relaxed, shared } = BUILDS[name];
  const wasm = join(folder, `${name}_bg.wasm`);
  const glue = join(folder, `${name}.js`);
  const features = [...BASELINE, ...(relaxed ? ["relaxed-simd"] : []), ...(shared ? ["threads"] : [])];
  const enabled = features.map((feature) => `--enable-${feature}`);
  const optimise = (passes) => runAsync(needWasmOpt(), [wasm, "-o", wasm, ...passes, ...enabled]);
  await optimise([...WASM_OPT, ...TIDY_LOCALS]);
  const models = await splitOffModels(wasm, enabled, later);
  writeFileSync(wasm, withOrderedNames(readFileSync(wasm)));
  await optimise(["--reorder-functions-by-name", "--strip-debug", "--strip-target-features"]);
  const [shortWasm, shortGlue] = shortenNames(readFileSync(wasm), readFileSync(glue, "utf8"));
  writeFileSync(wasm, shortWasm);
  writeFileSync(glue, shortGlue);
  return models;
}

/** Leaves NAME.js, NAME.d.ts, NAME_bg.wasm and NAME-models.js in the build's stage. */
async function stageModule(name, module, bindgen, { backends, optimise }) {
  const stage = stageOf(name, backends);
  const hash = createHash("sha256")
    .update(readFileSync(module))
    .update(
      Buffer.concat(
        ["wasm", "binary", "order", "split", "relocations"].map((script) =>
          readFileSync(join(import.meta.dirname, `${script}.mjs`)),
        ),
      ),
    )
    .digest("hex");
  const stamp = `${hash} ${optimise}`;
  if (existsSync(join(stage, "stamp")) && readFileSync(join(stage, "stamp"), "utf8") === stamp) return;

  const fresh = `${stage}.new`;
  rmSync(fresh, { recursive: true, force: true });
  const { module: bytes, later } = splitOffConstants(readFileSync(module), optimise);
  const unbound = join(dirname(module), "unbound.wasm");
  writeFileSync(unbound, bytes);
  await runAsync(bindgen, [unbound, fresh, name]);
  const models = optimise ? await shrink(name, fresh, later) : Buffer.alloc(0);
  writeFileSync(join(fresh, `${name}-models.js`), `export default "${models.toString("base64")}";\n`);
  writeFileSync(join(fresh, `${name}-models.d.ts`), "declare const base64: string;\nexport default base64;\n");
  writeFileSync(join(fresh, "stamp"), stamp);
  rmSync(stage, { recursive: true, force: true });
  renameSync(fresh, stage);
}

/** Much of a build keeps only one core busy, so those with threads and those without run side by side. */
export async function compile(names, options) {
  const bindgen = announce("compiling wasm-bindgen", needBindgen());
  let done = 0;
  async function inTurn(lane) {
    for (const name of lane) {
      const module = await announce(`compiling ${name}`, cargo(name, options.backends));
      await announce(`binding and shrinking ${name}`, stageModule(name, module, await bindgen, options));
      console.error(`rlx:   ${name} is ready (${++done} of ${names.length})`);
    }
  }
  await Promise.all([true, false].map((shared) => inTurn(names.filter((name) => BUILDS[name].shared === shared))));
}
