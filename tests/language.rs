//! Language models from Rust, against what transformers answers for tiny ones.

#![cfg(not(target_arch = "wasm32"))]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use miniserde::Deserialize;
use rlx::{
    Device, ErrorKind, GenerateOptions, LanguageModel, LanguageOptions, Precision, Result, Tensor, read_safetensors,
    write_safetensors,
};

#[derive(Deserialize)]
struct Case {
    prompt: Vec<u32>,
    positions: Vec<usize>,
    greedy: Vec<u32>,
    folder: Option<String>,
    gguf: Option<String>,
    quantised: Option<bool>,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/language").join(name)
}

fn cases() -> BTreeMap<String, Case> {
    miniserde::json::from_str(&fs::read_to_string(fixture("expected.json")).unwrap()).unwrap()
}

fn devices() -> impl Iterator<Item = Device> {
    [Device::Cpu].into_iter().chain(cfg!(feature = "native-gpu").then_some(Device::WebGpu))
}

fn greedy(tokens: usize) -> GenerateOptions {
    GenerateOptions::default().max_tokens(tokens).end_tokens(&[])
}

/// The largest difference from transformers' logits, as a share of the largest of those.
fn error_of(model: &mut LanguageModel, name: &str, case: &Case) -> Result<f32> {
    let answers = read_safetensors(&fs::read(fixture("logits.safetensors")).unwrap())?;
    let (logits, expected) = (model.logits(&case.prompt)?, answers[name].as_f32()?);
    let rows: Vec<&[f32]> = logits.as_f32()?.chunks(model.vocabulary()).collect();
    let actual: Vec<f32> = case.positions.iter().flat_map(|&at| rows[at]).copied().collect();
    assert!(actual.len() == expected.len() && actual.iter().all(|value| value.is_finite()), "{name}");
    let difference = actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    Ok(difference / expected.iter().map(|value| value.abs()).fold(0.0, f32::max))
}

#[test]
fn every_architecture_and_file_gives_the_logits_and_tokens_of_transformers() -> Result<()> {
    for (device, (name, case)) in devices().flat_map(|device| cases().into_iter().map(move |case| (device, case))) {
        let options = LanguageOptions::default().device(device);
        let folder = case.folder.as_ref().map(|folder| (folder, options.clone().precision(Precision::F32)));
        // On a GPU each model compiles shaders of its own, so there a GGUF stands for its folder too.
        let folder = folder.filter(|_| device == Device::Cpu || case.gguf.is_none());
        for (path, options) in folder.into_iter().chain(case.gguf.as_ref().map(|file| (file, options))) {
            let mut model = LanguageModel::load(fixture(path), options)?;
            // The CPU rounds the inputs of a quantised product, here to 15 bits.
            let limit = if case.quantised == Some(true) && device == Device::Cpu { 1e-3 } else { 1e-4 };
            let error = error_of(&mut model, &name, &case)?;
            assert!(error < limit, "{path} on {device}: {error}");
            assert_eq!(model.generate(&case.prompt, &greedy(64))?, case.greedy, "{path} on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_call_continues_from_any_part_of_the_last() -> Result<()> {
    let case = &cases()["qwen2"];
    let mut model = LanguageModel::load(fixture("qwen2"), LanguageOptions::default().precision(Precision::F32))?;
    for kept in [0, 40, 41, 3, 60] {
        let prompt = [&case.prompt[..], &case.greedy[..kept]].concat();
        let tokens: Result<Vec<u32>> = model.stream(&prompt, &greedy(64))?.take(4).collect();
        assert_eq!(tokens?, case.greedy[kept..][..4]);
    }
    let ended = model.generate(&case.prompt, &greedy(64).end_tokens(&[case.greedy[5]]))?;
    assert!(ended.len() <= 6 && ended.last() == Some(&case.greedy[5]));
    Ok(())
}

#[test]
fn a_seed_repeats_and_the_context_ends() -> Result<()> {
    let mut model = LanguageModel::load(fixture("gpt2"), LanguageOptions::default().context_length(30))?;
    let options = greedy(100).temperature(1.5).top_p(0.95).repetition_penalty(1.2);
    let first = model.generate(&[7, 8, 9], &options)?;
    assert_eq!(first.len(), 27);
    assert_eq!(model.generate(&[7, 8, 9], &options)?, first);
    assert_ne!(model.generate(&[7, 8, 9], &options.seed(1))?, first);

    let mut refusal = |prompt: &[u32], options| model.generate(prompt, &options).unwrap_err().kind();
    assert_eq!(refusal(&[1; 31], greedy(1)), ErrorKind::Limit);
    assert_eq!(refusal(&[], greedy(1)), ErrorKind::Argument);
    assert_eq!(refusal(&[100_000], greedy(1)), ErrorKind::Argument);
    assert_eq!(refusal(&[1], greedy(1).temperature(f64::NAN)), ErrorKind::Argument);
    Ok(())
}

#[test]
fn a_tied_head_may_be_stored_once_or_twice_but_must_not_differ() -> Result<()> {
    let (case, folder) = (&cases()["llama"], Path::new(env!("CARGO_TARGET_TMPDIR")).join("tied"));
    fs::create_dir_all(&folder).unwrap();
    fs::copy(fixture("llama/config.json"), folder.join("config.json")).unwrap();
    let mut tensors = read_safetensors(&fs::read(fixture("llama/model.safetensors")).unwrap())?;
    let generate = |tensors: &BTreeMap<String, Tensor>| {
        fs::write(folder.join("model.safetensors"), write_safetensors(tensors)?).unwrap();
        LanguageModel::load(&folder, LanguageOptions::default().precision(Precision::F32))?
            .generate(&case.prompt, &greedy(4))
    };
    let (embedding_name, head_name) = ("model.embed_tokens.weight", "lm_head.weight");
    let embedding = tensors[embedding_name].clone();
    tensors.insert(head_name.into(), embedding.clone());
    assert_eq!(generate(&tensors)?, case.greedy[..4]);
    tensors.remove(embedding_name);
    assert_eq!(generate(&tensors)?, case.greedy[..4]);

    let mut other = embedding.as_f32()?.to_vec();
    other[1000] += 0.5;
    tensors.insert(embedding_name.into(), Tensor::new(embedding.shape().dims(), &other)?);
    assert!(generate(&tensors).unwrap_err().to_string().contains("lm_head.weight differs"));
    Ok(())
}

#[test]
fn a_damaged_gguf_is_refused_and_never_panics() {
    let (whole, path) =
        (fs::read(fixture("gguf/qwen3.gguf")).unwrap(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("damaged.gguf"));
    let load = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        LanguageModel::load(&path, LanguageOptions::default().context_length(1)).map(drop)
    };
    for len in [0, 3, 30, 2000, whole.len() / 2, whole.len() - 40] {
        assert!(load(&whole[..len]).unwrap_err().to_string().contains("cut off"), "at {len}");
    }
    let find = |text: &[u8]| whole.windows(text.len()).position(|window| window == text).unwrap();
    let mut renamed = whole.clone();
    renamed[find(b"qwen3")..][..5].copy_from_slice(b"mamba");
    assert!(load(&renamed).unwrap_err().to_string().contains("\"mamba\" is not supported"));

    let (mut refused, tensors) = (0, find(b"token_embd.weight"));
    for at in (0..500).chain(tensors..tensors + 200) {
        let mut damaged = whole.clone();
        damaged[at] ^= [0x01, 0x80, 0xff][at % 3];
        refused += usize::from(load(&damaged).is_err());
    }
    assert!(refused > 500, "only {refused} were refused");
}
