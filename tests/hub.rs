//! Hub models from Rust, against what transformers and sentence-transformers answer for tiny ones.

#![cfg(not(target_arch = "wasm32"))]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rlx::{Device, ErrorKind, HubModel, HubOptions, Optimizer, Result, Tensor, Trainer, read_safetensors};

const TOKENS: &[&str] = &["input_ids", "attention_mask"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tiny-hub").join(name)
}

fn answers() -> Result<BTreeMap<String, Tensor>> {
    read_safetensors(&std::fs::read(fixture("answers.safetensors")).unwrap())
}

fn inputs<'a>(answers: &'a BTreeMap<String, Tensor>, names: &[&'a str]) -> Vec<(&'a str, &'a Tensor)> {
    names.iter().map(|&name| (name, &answers[name])).collect()
}

#[test]
fn logits_and_embeddings_match() -> Result<()> {
    let answers = answers()?;
    for device in [Device::Cpu].into_iter().chain(cfg!(feature = "native-gpu").then_some(Device::WebGpu)) {
        for (name, names) in [("distilbert", TOKENS), ("mpnet", TOKENS), ("dinov2", &["pixel_values"])] {
            let hub = HubModel::load(fixture(name), HubOptions::default().device(device))?;
            let model = if hub.labels().is_empty() { hub.embedder() } else { hub.model() };
            let (actual, expected) = (&model.predict(&inputs(&answers, names))?[0], &answers[name]);
            assert_eq!(actual.shape(), expected.shape());
            for (actual, expected) in actual.as_f32()?.iter().zip(expected.as_f32()?) {
                assert!((actual - expected).abs() < 2e-5, "{name} on {device:?}: {actual} is not {expected}");
            }
        }
    }
    assert_eq!(HubModel::load(fixture("dinov2"), HubOptions::default())?.labels(), ["low", "middle", "high"]);
    Ok(())
}

#[test]
fn a_fresh_head_trains() -> Result<()> {
    let (answers, labels) = (answers()?, Tensor::new(&[3], &[0, 1, 0])?);
    let hub = HubModel::load(fixture("mpnet"), HubOptions::default().labels(&["no", "yes"]))?;
    let mut trainer = Trainer::new(hub.model(), Optimizer::adam(0.01), |g, outputs, targets| {
        g.cross_entropy(outputs[0], targets[0])
    })?;
    let mut losses = Vec::new();
    for _ in 0..40 {
        trainer.step(&inputs(&answers, TOKENS), &[&labels])?;
        losses.push(trainer.loss()?);
    }
    assert!((losses[0] - 2f32.ln()).abs() < 0.05 && losses[39] < 0.01, "{losses:?}");
    Ok(())
}

#[test]
fn bad_folders_and_inputs_are_errors() -> Result<()> {
    let error = HubModel::load(fixture("absent"), HubOptions::default()).err().unwrap();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("config.json"), "{error}");
    let hub = HubModel::load(fixture("distilbert"), HubOptions::default())?;
    let (ids, mask) = (Tensor::new(&[1, 3], &[2, 7, 3])?, Tensor::new(&[1, 2], &[1, 1])?);
    let error = hub.model().predict(&[("input_ids", &ids), ("attention_mask", &mask)]).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Shape);
    Ok(())
}
