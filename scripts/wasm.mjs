// Compiles the crate to one of its three wasm builds: cargo, then wasm-bindgen, then wasm-opt.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { shortenImports } from "./binary.mjs";
import { TARGET, run } from "./shell.mjs";
import { WASM_TARGET, needRust, needWasmBindgen, needWasmOpt, sysroot } from "./toolchain.mjs";

const SHARED_MEMORY = [
  "--shared-memory",
  "--import-memory",
  "--max-memory=4294967296",
  ...["__wasm_init_tls", "__tls_size", "__tls_align", "__tls_base", "__heap_base"].map((name) => `--export=${name}`),
];

/** One unknown instruction fails a whole module, so each level of browser support gets its own. */
export const BUILDS = {
  simd: { features: "+simd128", enable: [] },
  relaxed: { features: "+simd128,+relaxed-simd", enable: ["relaxed-simd"] },
  threads: {
    features: "+simd128,+relaxed-simd,+atomics,+bulk-memory",
    enable: ["relaxed-simd", "threads"],
    shared: true,
  },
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
const WASM_OPT = ["-O3", "--one-caller-inline-max-function-size", "0"]
  // Functions with like names have like code, which gzip then finds within its window.
  .concat("--reorder-functions-by-name", "--strip-debug", "--strip-producers");

// V8 keeps a loop's instructions in the order given. LLVM's own order makes the gemm's register tile spill, and its
// strength reduction turns constant offsets into additions. Together these flags double the gemm's speed.
const CODEGEN = ["-pre-RA-sched=source", "-disable-lsr"];

export const BACKENDS = ["webgpu", "webgl"];
const labelOf = (name, backends) => [name, ...BACKENDS.filter((b) => !backends.includes(b))].join("-no-");

/** Where a build's glue and wasm wait to be bundled. */
export const stageOf = (name, backends) => join(TARGET, "stage", labelOf(name, backends));

function cargo(name, backends) {
  const { features, shared } = BUILDS[name];
  const folder = join(TARGET, labelOf(name, backends));
  const flags = [
    `-Ctarget-feature=${features}`,
    ...CODEGEN.map((argument) => `-Cllvm-args=${argument}`),
    ...(shared ? SHARED_MEMORY.map((argument) => `-Clink-arg=${argument}`) : []),
    // Panic messages hold source paths. The crate's own are relative already.
    `--remap-path-prefix=${process.env.CARGO_HOME ?? join(homedir(), ".cargo")}=cargo`,
    `--remap-path-prefix=${sysroot()}=rust`,
  ];
  const env = {
    ...process.env,
    CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f"),
    // A fifth smaller than level 3. The kernels inline and unroll by hand, so they are as fast.
    CARGO_PROFILE_RELEASE_OPT_LEVEL: "s",
    ...(shared && { RUSTC_BOOTSTRAP: "1" }),
  };
  // Asking for the cdylib alone matters: cargo skips link-time optimisation when it also makes an rlib.
  run(
    "cargo",
    [
      "rustc",
      "--release",
      "--lib",
      "--crate-type",
      "cdylib",
      "--target",
      WASM_TARGET,
      "--target-dir",
      folder,
      "--no-default-features",
      "--features",
      backends.join(","),
      ...(shared ? ["-Zbuild-std=std,panic_abort"] : []),
    ],
    { env },
  );
  return join(folder, WASM_TARGET, "release", "rlx.wasm");
}

/** Leaves NAME.js, NAME.d.ts and NAME_bg.wasm in the build's stage. */
export function compile(name, { backends, optimise }) {
  needRust();
  const module = cargo(name, backends);
  const stage = stageOf(name, backends);
  const hash = createHash("sha256")
    .update(readFileSync(module))
    .update(readFileSync(import.meta.filename))
    .digest("hex");
  const stamp = `${hash} ${optimise}`;
  if (existsSync(join(stage, "stamp")) && readFileSync(join(stage, "stamp"), "utf8") === stamp) return;

  const fresh = `${stage}.new`;
  rmSync(fresh, { recursive: true, force: true });
  needWasmBindgen();
  run("wasm-bindgen", [
    module,
    "--target",
    "web",
    "--omit-default-module-path",
    "--out-dir",
    fresh,
    "--out-name",
    name,
  ]);
  if (optimise) {
    const wasm = join(fresh, `${name}_bg.wasm`);
    const enable = [...BASELINE, ...BUILDS[name].enable].map((feature) => `--enable-${feature}`);
    run(needWasmOpt(), [wasm, "-o", wasm, ...WASM_OPT, ...enable]);
    const glue = join(fresh, `${name}.js`);
    const [shortWasm, shortGlue] = shortenImports(readFileSync(wasm), readFileSync(glue, "utf8"));
    writeFileSync(wasm, shortWasm);
    writeFileSync(glue, shortGlue);
  }
  writeFileSync(join(fresh, "stamp"), stamp);
  rmSync(stage, { recursive: true, force: true });
  renameSync(fresh, stage);
}
