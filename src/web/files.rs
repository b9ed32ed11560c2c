//! Reading safetensors. The data stays in JavaScript's memory, and passes through here in pieces.

use js_sys::{Array, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::convert::bytes_of;
use crate::error::Result;
use crate::formats::safetensors::{self, Entry};
use crate::ir::{DType, check_shape};
use crate::memory;

/// Each as [name, dtype, shape, begin, end].
pub(super) fn describe(entries: &[Entry]) -> Array {
    let described = |Entry { name, dtype, shape, begin, end }: &Entry| {
        let shape: Array = shape.iter().map(|&size| JsValue::from(size)).collect();
        Array::of5(&name.into(), &dtype.into(), &shape, &(*begin as f64).into(), &(*end as f64).into())
    };
    entries.iter().map(described).collect()
}

/// The tensors, and the metadata as pairs.
#[wasm_bindgen(unchecked_return_type = "[[string, string, number[], number, number][], [string, string][]]")]
pub fn parse_safetensors_header(json: &Uint8Array) -> Result<Array> {
    safetensors::check_header_length(json.length().into())?;
    // A header of many short entries takes far more memory than its text.
    memory::ensure_room(json.length() as usize, 48, "the file's header")?;
    let header = safetensors::parse_header(&json.to_vec())?;
    let metadata = header.metadata.into_iter().map(|(key, value)| Array::of2(&key.into(), &value.into()));
    Ok(Array::of2(&describe(&header.entries), &metadata.collect::<Array>()))
}

/// Fills `words` from a tensor's bytes, and returns whether they are integers.
#[wasm_bindgen]
pub fn decode_tensor(name: &str, dtype: &str, bytes: &Uint8Array, words: &Uint32Array) -> Result<bool> {
    const PIECE: u32 = 1 << 16;
    let (element, len) = (safetensors::element(name, dtype)?, words.length());
    check_shape(&[len as usize]).map_err(|cause| cause.within(name))?;
    for start in (0..len).step_by(PIECE as usize) {
        let mut piece = vec![0; PIECE.min(len - start) as usize];
        element
            .read(&mut bytes_of(bytes), start as usize, &mut piece, element.dtype())
            .map_err(|cause| cause.within(name))?;
        words.subarray(start, start + piece.len() as u32).copy_from(&piece);
    }
    Ok(element.dtype() == DType::I32)
}
