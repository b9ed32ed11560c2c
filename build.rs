//! Names the two conditions under which a GPU backend is compiled: `gpu` for WebGPU and `gl` for WebGL2.

use std::env;

fn main() {
    let has = |feature: &str| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    let wasm = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(gpu, gl, fuzzing)");
    if has(if wasm { "WEBGPU" } else { "NATIVE_GPU" }) {
        println!("cargo::rustc-cfg=gpu");
    }
    if wasm && has("WEBGL") {
        println!("cargo::rustc-cfg=gl");
    }
}
