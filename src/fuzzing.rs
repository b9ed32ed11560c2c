//! The parsers, as the targets in fuzz/ call them. Each may fail, but must not panic.

use crate::Result;
use crate::formats::safetensors;
use crate::ir::{DType, count};
use crate::models::{pretrained::Pretrained, sentence::Sentence};
use crate::runtime::Declarations;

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
    for kind in ["Pooling", "Dense"] {
        drop(Sentence::default().add(kind, "", text));
    }
}
