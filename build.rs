//! Names the two conditions under which a GPU backend is compiled: `gpu` for WebGPU and `gl` for WebGL2.
//! Also copies the shader templates without their comments and indentation, which every page would otherwise download.

use std::path::Path;
use std::{env, fs, io};

fn copy_shaders(to: &Path) -> io::Result<()> {
    for folder in ["common", "glsl", "wgsl"] {
        fs::create_dir_all(to.join(folder))?;
        for file in fs::read_dir(Path::new("shaders").join(folder))? {
            let file = file?;
            let text = fs::read_to_string(file.path())?;
            let code = text.lines().map(str::trim_start).filter(|line| !line.starts_with("//"));
            fs::write(to.join(folder).join(file.file_name()), code.flat_map(|line| [line, "\n"]).collect::<String>())?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let has = |feature: &str| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    let wasm = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=shaders");
    println!("cargo::rustc-check-cfg=cfg(gpu, gl, fuzzing, sdk)");
    if has(if wasm { "WEBGPU" } else { "NATIVE_GPU" }) {
        println!("cargo::rustc-cfg=gpu");
    }
    if wasm && has("WEBGL") {
        println!("cargo::rustc-cfg=gl");
    }
    copy_shaders(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")))
}
