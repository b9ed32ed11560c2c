//! `bindgen MODULE FOLDER NAME` writes a wasm module's JavaScript glue, as `wasm-bindgen --target web` does.
//! wasm-bindgen's own command comes with a web server and an HTTP client, which take most of its time to compile.

use std::{env, error::Error};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [module, folder, name] = arguments.as_slice() else {
        return Err("usage: bindgen MODULE FOLDER NAME".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).out_name(name).web(true)?.typescript(true).omit_default_module_path(true);
    Ok(bindgen.generate(folder)?)
}
