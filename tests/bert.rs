//! BERT from Rust, against what the transformers library answers for a tiny model.

#![cfg(not(target_arch = "wasm32"))]

use std::path::{Path, PathBuf};

use rlx::{Bert, BertInputs, BertOptions, Device, ErrorKind, Precision, Result};

const IDS: [i32; 8] = [2, 7, 31, 3, 2, 9, 3, 0];
const MASK: [i32; 8] = [1, 1, 1, 1, 1, 1, 1, 0];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tiny-bert").join(name)
}

fn largest_error(options: BertOptions) -> Result<f32> {
    let mut bert = Bert::load(fixture("config.json"), fixture("model.safetensors"), options)?;
    bert.recompile(2, 4)?;
    let mut inputs = BertInputs::new(&IDS);
    inputs.attention_mask = Some(&MASK);
    let hidden = bert.forward(inputs)?;
    assert_eq!(hidden.shape().dims(), [2, 4, bert.hidden_size()]);
    let expected = std::fs::read(fixture("hidden.f32")).unwrap();
    let expected = expected.chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap()));
    Ok(hidden.as_f32()?.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap())
}

#[test]
fn hidden_states_match_in_each_precision() -> Result<()> {
    for device in [Device::Cpu].into_iter().chain(cfg!(feature = "native-gpu").then_some(Device::WebGpu)) {
        let options = || BertOptions::new(1, 3).device(device);
        assert!(largest_error(options())? < 1e-4);
        assert!((1e-4..1e-2).contains(&largest_error(options().precision(Precision::F16))?));
        assert!(largest_error(options().precision(Precision::F16).policy(|_| Some(Precision::F32)))? < 1e-4);
    }
    Ok(())
}

#[test]
fn a_wrong_file_is_named() {
    let load = |config, weights| Bert::load(fixture(config), fixture(weights), BertOptions::new(1, 3)).err().unwrap();
    for (error, kind, name) in [
        (load("absent.json", "model.safetensors"), ErrorKind::Unavailable, "absent.json"),
        (load("config.json", "hidden.f32"), ErrorKind::Format, "hidden.f32"),
    ] {
        assert!(error.kind() == kind && error.to_string().contains(name), "{error}");
    }
}
