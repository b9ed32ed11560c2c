// A Rust program trains a network, and the browser loads its file.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { needRust } from "../../scripts/toolchain.mjs";
import { temporaryFolder } from "../install/support.mjs";
import { EVERY_BACKEND, ROOT, testSuite } from "./harness.mjs";

needRust();
const folder = temporaryFolder();
// With the features of the Rust tests, so that their build serves.
const args = ["run", "--quiet", "--features", "native-gpu", "--example", "cnn", "--", join(folder, "bars.safetensors")];
writeFileSync(join(folder, "logits.json"), execFileSync("cargo", args, { cwd: ROOT }));

testSuite("native", EVERY_BACKEND, { mounts: { "/native/": folder } });
