//! Whole safetensors files, in memory.

use std::collections::BTreeMap;

use crate::api::{Shape, Tensor};
use crate::error::{Result, bail, ensure};
use crate::formats::safetensors;
use crate::ir::{DType, check_shape};

/// A source of bytes whose length has been checked.
pub(super) fn bytes_of(data: &[u8]) -> impl FnMut(usize, &mut [u8]) -> Result<()> {
    move |offset, bytes| {
        bytes.copy_from_slice(&data[offset..offset + bytes.len()]);
        Ok(())
    }
}

/// The tensors of a safetensors file. F16, BF16 and F64 come back as f32, and integers as i32.
///
/// ```
/// use rlx::{Tensor, read_safetensors, write_safetensors};
///
/// let tensors = [("ids".to_string(), Tensor::new(&[2], &[7, 8])?)].into();
/// assert_eq!(read_safetensors(&write_safetensors(&tensors)?)?, tensors);
/// # Ok::<(), rlx::Error>(())
/// ```
pub fn read_safetensors(file: &[u8]) -> Result<BTreeMap<String, Tensor>> {
    read(file).map(|(tensors, _)| tensors)
}

type Metadata = BTreeMap<String, String>;

pub(super) fn read(file: &[u8]) -> Result<(BTreeMap<String, Tensor>, Metadata)> {
    let parts = file
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?));
    let Some((header, data)) = parts else { bail!(Format, "not a safetensors file, or one that is cut short") };
    let safetensors::Header { entries, metadata } = safetensors::parse_header(header)?;
    let needed = entries.last().map_or(0, |entry| entry.end);
    ensure!(needed == data.len() as u64, Format, "the file has {} bytes of data, and should have {needed}", data.len());

    let mut tensors = BTreeMap::new();
    for entry in entries {
        let element = safetensors::element(&entry.name, &entry.dtype)?;
        check_shape(&entry.shape).map_err(|cause| cause.within(&entry.name))?;
        let shape = Shape::new(&entry.shape, element.dtype());
        let mut words = vec![0; shape.count()];
        let read = element.read(&mut bytes_of(&data[entry.begin as usize..]), 0, &mut words, element.dtype());
        read.map_err(|cause| cause.within(&entry.name))?;
        tensors.insert(entry.name, Tensor { shape, words });
    }
    Ok((tensors, metadata.into_iter().collect()))
}

/// A safetensors file of F32 and I32 tensors.
pub fn write_safetensors(tensors: &BTreeMap<String, Tensor>) -> Result<Vec<u8>> {
    write(tensors, false)
}

/// With `wide`, integers are written as I64, which PyTorch's counters are.
pub(super) fn write(tensors: &BTreeMap<String, Tensor>, wide: bool) -> Result<Vec<u8>> {
    let is_wide = |tensor: &Tensor| wide && tensor.shape.dtype() == DType::I32;
    // The widest go first, so that every tensor is aligned.
    let (first, rest): (Vec<_>, Vec<_>) = tensors.iter().partition(|(_, tensor)| is_wide(tensor));
    let (mut entries, mut data) = (Vec::new(), Vec::<u8>::new());
    for (name, tensor) in first.into_iter().chain(rest) {
        ensure!(name != "__metadata__", Argument, "the format keeps the name \"{name}\" for itself");
        let begin = data.len();
        let dtype = if is_wide(tensor) {
            data.extend(tensor.as_i32()?.iter().flat_map(|&value| i64::from(value).to_le_bytes()));
            "I64"
        } else {
            data.extend(tensor.words.iter().flat_map(|word| word.to_le_bytes()));
            if tensor.shape.dtype() == DType::F32 { "F32" } else { "I32" }
        };
        let (name, shape) = (miniserde::json::to_string(name), miniserde::json::to_string(tensor.shape.dims()));
        entries
            .push(format!(r#"{name}:{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{begin},{}]}}"#, data.len()));
    }
    let mut header = format!("{{{}}}", entries.join(",")).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    let length = safetensors::check_header_length(header.len() as u64)? as u64;
    Ok([&length.to_le_bytes()[..], &header, &data].concat())
}
