//! The parsers, as the targets in fuzz/ call them. Each may fail, but must not panic.

use crate::formats::gguf::Gguf;
use crate::formats::safetensors;
use crate::ir::{DType, count};
use crate::models::language::Language;
use crate::models::{pretrained::Pretrained, sentence::Sentence};
use crate::nn::sampling::Sampling;
use crate::runtime::language::Loader;
use crate::runtime::{Declarations, Session};
use crate::{Device, Result};

/// A safetensors header, a zero byte, and the data.
pub fn safetensors(bytes: &[u8]) -> Result<()> {
    let (header, data) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    for entry in safetensors::parse_header(header)?.entries.iter().filter(|entry| entry.end <= data.len() as u64) {
        let (element, own) = (safetensors::element(&entry.name, &entry.dtype)?, &data[entry.begin as usize..]);
        let mut read = |offset: usize, to: &mut [u8]| Ok(to.copy_from_slice(&own[offset..offset + to.len()]));
        for dtype in [DType::F32, DType::I32] {
            element.read(&mut read, 0, &mut vec![0; count(&entry.shape)], dtype)?;
        }
    }
    Ok(())
}

/// The config.json of a model, which is then traced, or of a sentence-transformers module.
pub fn config(text: &str) {
    drop(Pretrained::read(text, None).and_then(|model| Declarations::of(&model)));
    drop(
        Language::from_config(text).and_then(|model| Loader::new(&Session::new(Device::Cpu, 0)?, model, None, Some(1))),
    );
    for kind in ["Pooling", "Dense"] {
        drop(Sentence::default().add(kind, "", text));
    }
}

/// A whole GGUF file, which then generates two tokens.
pub fn gguf(bytes: &[u8]) -> Result<()> {
    let Some(file) = Gguf::parse(bytes.to_vec())? else { return Ok(()) };
    let mut loader = Loader::new(&Session::new(Device::Cpu, 0)?, Language::from_gguf(&file)?, None, Some(4))?;
    if file.tensors.iter().any(|entry| entry.end > bytes.len() as u64) {
        return Ok(());
    }
    loader.expect(&file.tensors)?;
    for entry in &file.tensors {
        for start in (entry.begin..entry.end).step_by(loader.piece_bytes(&entry.name).unwrap_or(usize::MAX)) {
            let mut read =
                |offset: usize, to: &mut [u8]| Ok(to.copy_from_slice(&bytes[start as usize + offset..][..to.len()]));
            loader.load(&entry.name, start - entry.begin, &mut read)?;
        }
    }
    let mut generator = loader.finish()?;
    generator.begin(&[0], false)?;
    generator.prefill()?;
    generator.start_sampling(&Sampling { temperature: 1.0, ..Sampling::GREEDY })?;
    (0..2).try_for_each(|_| generator.next().map(drop))
}
