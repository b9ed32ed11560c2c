//! File formats.

mod element;
pub(crate) mod gguf;
pub(crate) mod json;
pub(crate) mod safetensors;
pub(crate) mod stored;

pub(crate) use element::{Bytes, Element};
