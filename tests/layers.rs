//! Holds the modules to the layering that docs/architecture.md describes.

#![cfg(not(target_arch = "wasm32"))]

use std::fs;
use std::path::{Path, PathBuf};

/// Each module, and those that it may use besides `error` and `memory`.
const LAYERS: [(&str, &str); 12] = [
    ("ir", ""),
    ("ops", "ir"),
    ("autodiff", "ir ops"),
    ("nn", "ir ops"),
    ("formats", "ir"),
    ("models", "ir ops nn formats"),
    ("program", "ir"),
    ("compile", "ir program"),
    ("backend", "ir program"),
    ("runtime", "ir ops autodiff nn formats models program compile backend"),
    ("api", "ir ops autodiff nn formats models compile backend runtime"),
    ("web", "ir ops autodiff nn formats models program backend runtime"),
];

fn files(path: PathBuf) -> Vec<PathBuf> {
    fs::read_dir(&path).map_or(vec![path], |entries| entries.flat_map(|entry| files(entry.unwrap().path())).collect())
}

#[test]
fn modules_use_only_the_layers_below() {
    for (module, allowed) in LAYERS {
        for file in files(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            for (used, _) in LAYERS.into_iter().filter(|(used, _)| text.contains(&format!("crate::{used}::"))) {
                assert!(used == module || allowed.split(' ').any(|name| name == used), "{file:?} uses {used}");
            }
            assert!(module != "backend" || !text.contains("Prim::"), "{file:?} knows the graph's primitives");
        }
    }
}
