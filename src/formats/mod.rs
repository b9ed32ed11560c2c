//! File formats.

mod element;
pub(crate) mod json;
pub(crate) mod safetensors;

pub(crate) use element::{Bytes, Element};
