//! Holds the compiler and the kernels to a naive interpreter. The backends share the compiler, so agreeing with each
//! other would prove little. A debug build fills scratch memory with NaN.

mod generator;
mod interpreter;

#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use crate::{CompileOptions, Device, Elements, Result, Session};
use generator::Case;

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_browser);

/// Every pass, and then one of the ways to leave some out.
fn passes(seed: u64) -> [CompileOptions; 2] {
    let on = |bit: u64| (seed % 15) >> bit & 1 == 1;
    [CompileOptions::default(), CompileOptions { simplify: on(0), split: on(1), fuse: on(2), reuse_buffers: on(3) }]
}

fn check(session: &Session, seed: u64) -> Result<()> {
    let case = Case::new(seed)?;
    let widen = |tensors: &[(String, Vec<f32>)]| -> Vec<Vec<f64>> {
        tensors.iter().map(|(_, data)| data.iter().copied().map(f64::from).collect()).collect()
    };
    let expected = interpreter::interpret(&case.graph.function, &widen(&case.inputs), &widen(&case.params));
    let inputs: Vec<(&str, &dyn Elements)> = case.inputs.iter().map(|(name, data)| (&name[..], data as _)).collect();
    for options in passes(seed) {
        let mut compiled = session.compile_with(&case.graph, options)?;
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
fn random_graphs(device: Device, count: u64) {
    let chosen = std::env::var("RLX_SEEDS").unwrap_or_else(|_| format!("0..{count}"));
    let [first, end] = <[&str; 2]>::from(chosen.split_once("..").unwrap()).map(|bound| bound.parse::<u64>().unwrap());
    let session = Session::new(device).unwrap();
    for seed in first..end {
        check(&session, seed).unwrap_or_else(|cause| panic!("seed {seed}: {cause}"));
    }
}

#[test]
fn random_graphs_on_the_cpu() {
    random_graphs(Device::Cpu, 1000);
}

#[test]
#[cfg(all(gpu, not(target_arch = "wasm32")))]
fn random_graphs_on_webgpu() {
    random_graphs(Device::WebGpu, 48);
}

#[test]
#[cfg(gl)]
fn random_graphs_on_webgl() {
    random_graphs(Device::WebGl, 48);
}
