// Finds the programs that the build needs, and fetches the missing ones into the user's cache folder.
// Run alone, it prints a PATH that has them all.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { CACHE, ROOT, attempt, fail, output, runAsync, which } from "./shell.mjs";

export const WASM_TARGET = "wasm32-unknown-unknown";
const CONDA = join(CACHE, "conda");
const CONDA_BIN = join(CONDA, "bin");
const CONDA_RUST = ["rust", `rust-std-${WASM_TARGET}`, "rust-src"].map((name) => `${name}=1.96.0`);

const prepend = (folder) => (process.env.PATH = folder + delimiter + process.env.PATH);
const append = (folder) => (process.env.PATH += delimiter + folder);

/** Installers print to stderr, which leaves stdout for this script's answer. */
function install(program, args) {
  if (!which(program)) return false;
  console.error(`rlx: ${program} ${args.join(" ")}`);
  return attempt(program, args, { stdio: ["ignore", 2, 2] });
}

function conda(...packages) {
  const verb = existsSync(join(CONDA, "conda-meta")) ? "install" : "create";
  return install("micromamba", [verb, "-q", "-y", "-p", CONDA, "-c", "conda-forge", ...packages]);
}

export const sysroot = () => output("rustc", ["--print", "sysroot"]);

/** The threaded builds recompile the standard library, so they need the source as well as the target. */
function rustIsComplete(root) {
  return (
    Boolean(root) && [WASM_TARGET, "src/rust/library"].every((part) => existsSync(join(root, "lib/rustlib", part)))
  );
}

export function needRust() {
  if (rustIsComplete(sysroot())) return;
  if (!rustIsComplete(CONDA)) {
    const added =
      install("rustup", ["target", "add", WASM_TARGET]) && install("rustup", ["component", "add", "rust-src"]);
    if (added && rustIsComplete(sysroot())) return;
    if (!conda(...CONDA_RUST)) fail("install rustup (https://rustup.rs) or micromamba, then run this again");
  }
  prepend(CONDA_BIN);
}

/** Gives the path of the program in ./bindgen, which is compiled once for all checkouts that have the same source. */
export async function needBindgen() {
  const source = join(import.meta.dirname, "bindgen");
  const hash = createHash("sha256");
  for (const name of ["Cargo.toml", "Cargo.lock", "main.rs"]) hash.update(readFileSync(join(source, name)));
  const root = join(CACHE, `bindgen-${hash.digest("hex").slice(0, 12)}`);
  const find = () => which("bindgen", join(root, "bin"));
  if (!find()) {
    const folders = ["--path", source, "--root", root, "--target-dir", join(root, "target")];
    // cargo warns when the program will not be on PATH.
    const env = { ...process.env, PATH: process.env.PATH + delimiter + join(root, "bin") };
    await runAsync("cargo", ["install", "--quiet", "--locked", "--debug", ...folders], { env });
    rmSync(join(root, "target"), { recursive: true, force: true });
  }
  return find();
}

/** wasm-pack runs tests with wasm-bindgen's commands, whose version must be the crate's: they share a private format. */
export function needTestRunner() {
  const version = /name = "wasm-bindgen"\r?\nversion = "(.+)"/.exec(readFileSync(join(ROOT, "Cargo.lock"), "utf8"))[1];
  const ready = () => output("wasm-bindgen", ["--version"])?.split(" ")[1] === version;
  if (ready()) return;
  const root = join(CACHE, `wasm-bindgen-${version}`);
  prepend(join(root, "bin"));
  // Unoptimised and without TLS, it compiles in half the time.
  const quickly = ["--debug", "--config", "profile.dev.debug=false", "--no-default-features"];
  if (ready() || install("cargo", ["install", "wasm-bindgen-cli", "--version", version, "--root", root, ...quickly]))
    return;
  fail(`install wasm-bindgen: cargo install wasm-bindgen-cli --version ${version}`);
}

/** Older ones, such as Debian 12's, cannot read what rustc now writes. */
const OLDEST_BINARYEN = 116;

/** Prefers a whole binaryen to npm's package, which has no wasm-split. */
export function needWasmOpt() {
  const prefix = join(CACHE, "binaryen");
  const usable = () =>
    [process.env.PATH, CONDA_BIN, join(prefix, "node_modules/.bin")]
      .map((path) => which("wasm-opt", path))
      .filter((file) => file && Number(/\d+/.exec(output(file, ["--version"]))) >= OLDEST_BINARYEN);
  const whole = () => usable().find((file) => which("wasm-split", dirname(file)));
  if (!whole() && !conda("binaryen") && !usable()[0]) install("npm", ["install", "--prefix", prefix, "binaryen"]);
  return whole() ?? usable()[0] ?? fail(`install wasm-opt from binaryen ${OLDEST_BINARYEN} or later`);
}

export function needWasmPack() {
  const root = join(CACHE, "wasm-pack");
  // Last on PATH, so that conda's compiler does not hide rustup's.
  [CONDA_BIN, join(root, "bin")].forEach(append);
  if (which("wasm-pack") || conda("wasm-pack") || install("cargo", ["install", "wasm-pack", "--root", root])) return;
  fail("install wasm-pack: cargo install wasm-pack");
}

if (process.argv[1] === import.meta.filename) {
  for (const need of [needRust, needTestRunner, needWasmOpt, needWasmPack]) need();
  console.log(process.env.PATH);
}
