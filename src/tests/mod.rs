//! Holds the compiler and the kernels to a naive interpreter. The backends share the compiler, so agreeing with each
//! other would prove little. A debug build fills scratch memory with NaN.

mod generator;
mod gguf;
mod interpreter;
mod kernels;
mod verifier;

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use crate::{CompileOptions, Device, Elements, Result, Session};
use generator::Case;

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);

/// A software adapter compiles slowly, so a GPU gets only the first few graphs.
const GPU_GRAPHS: u64 = 64;

/// Every pass, and then one of the ways to leave some out.
fn passes(seed: u64) -> [CompileOptions; 2] {
    let on = |bit: u64| (seed % 15) >> bit & 1 == 1;
    [CompileOptions::default(), CompileOptions { simplify: on(0), split: on(1), fuse: on(2), reuse_buffers: on(3) }]
}

/// Odd seeds hoist the work that depends on parameters alone, as a model does.
fn check(session: &Session, case: &Case, seed: u64) -> Result<()> {
    let widen = |tensors: &[(String, Vec<f32>)]| -> Vec<Vec<f64>> {
        tensors.iter().map(|(_, data)| data.iter().copied().map(f64::from).collect()).collect()
    };
    let expected = interpreter::interpret(&case.graph.function, &widen(&case.inputs), &widen(&case.params));
    let inputs: Vec<(&str, &dyn Elements)> = case.inputs.iter().map(|(name, data)| (&name[..], data as _)).collect();
    for options in passes(seed) {
        let mut compiled = session.compile_plan(&case.graph, options, seed % 2 == 1)?;
        case.params.iter().try_for_each(|(name, data)| compiled.set_param(name, data))?;
        let mut results = compiled.run(&inputs)?;
        for name in &case.updated {
            results.push(compiled.param(name)?);
        }
        assert_eq!(results.len(), expected.len());
        for (root, (result, expected)) in results.iter().zip(&expected).enumerate() {
            let tolerance = 1e-4 * expected.iter().fold(1.0, |largest: f64, value| largest.max(value.abs()));
            assert_eq!(result.shape().count(), expected.len());
            for (at, (&found, &wanted)) in result.as_f32()?.iter().zip(expected).enumerate() {
                let found = f64::from(found);
                assert!(
                    (found - wanted).abs() <= tolerance,
                    "seed {seed}, {options:?}: element {at} of result {root} is {found}, not {wanted}\n{}",
                    compiled.explain()
                );
            }
        }
    }
    Ok(())
}

/// RLX_SEEDS=FIRST..END replaces the seeds, to repeat one case or to search further.
fn random_graphs(device: Device, count: u64, make: fn(u64) -> Result<Case>) {
    let chosen = std::env::var("RLX_SEEDS").unwrap_or_else(|_| format!("0..{count}"));
    let [first, end] = <[&str; 2]>::from(chosen.split_once("..").unwrap()).map(|bound| bound.parse::<u64>().unwrap());
    let session = Session::new(device).unwrap();
    for seed in first..end {
        make(seed).and_then(|case| check(&session, &case, seed)).unwrap_or_else(|cause| panic!("seed {seed}: {cause}"));
    }
}

#[test]
fn random_graphs_on_the_cpu() {
    random_graphs(Device::Cpu, 1000, Case::new);
}

#[test]
fn pooled_convolutions_on_the_cpu() -> Result<()> {
    random_graphs(Device::Cpu, 150, Case::of_pooled_convolution);
    let listing = Session::new(Device::Cpu)?.compile(&Case::of_pooled_convolution(1)?.graph)?.explain();
    assert!(listing.contains("pooled gradient"), "{listing}");
    Ok(())
}

#[test]
fn attention_on_the_cpu() {
    random_graphs(Device::Cpu, 48, Case::of_attention);
}

#[test]
fn caches_on_the_cpu() {
    random_graphs(Device::Cpu, 48, Case::of_cache);
}

#[test]
fn encoded_products_on_the_cpu() {
    random_graphs(Device::Cpu, 224, Case::of_encoded_product);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn random_graphs_on_webgpu() {
    random_graphs(Device::WebGpu, GPU_GRAPHS, Case::new);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn attention_on_webgpu() {
    random_graphs(Device::WebGpu, 6, Case::of_attention);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn caches_on_webgpu() {
    random_graphs(Device::WebGpu, 6, Case::of_cache);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn encoded_products_on_webgpu() {
    random_graphs(Device::WebGpu, 16, Case::of_encoded_product);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn every_tile_on_webgpu() -> Result<()> {
    use crate::backend::webgpu::shaders::{FORCED_TILE, TILES};

    let session = Session::new(Device::WebGpu)?;
    for (seed, tile) in (0..).zip(TILES) {
        FORCED_TILE.set(Some(tile));
        check(&session, &Case::of_products(seed)?, seed)?;
    }
    Ok(())
}

#[test]
fn random_graphs_reach_the_rarer_primitives() -> Result<()> {
    let mut listings = String::new();
    let session = Session::new(Device::Cpu)?;
    for seed in 0..GPU_GRAPHS {
        listings += &session.compile(&Case::new(seed)?.graph)?.explain();
    }
    for word in ["scatter", "gather", "merge", "atan", "rem"] {
        assert!(listings.to_lowercase().contains(word), "no kernel has {word}");
    }
    Ok(())
}

#[test]
#[cfg(gl)]
fn random_graphs_on_webgl() {
    random_graphs(Device::WebGl, GPU_GRAPHS, Case::new);
}

#[test]
#[cfg(gl)]
fn attention_on_webgl() {
    random_graphs(Device::WebGl, 6, Case::of_attention);
}

#[test]
#[cfg(gl)]
fn caches_on_webgl() {
    random_graphs(Device::WebGl, 6, Case::of_cache);
}

#[test]
#[cfg(gl)]
fn encoded_products_on_webgl() {
    random_graphs(Device::WebGl, 16, Case::of_encoded_product);
}
