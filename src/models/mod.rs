//! Networks that are built in Rust, from the ordinary layers and operations.
//!
//! `vision` has the four benchmark models. The rest read a hub's config.json: `text`, `vit` and `resnet` each map it
//! to a body and a `head`, which `pretrained` puts together. `language` has the models that generate text.
//! `description` states their settings for the ONNX exporter.

mod config;
pub(crate) mod description;
mod head;
pub(crate) mod language;
pub(crate) mod pretrained;
mod resnet;
mod rotation;
pub(crate) mod sentence;
mod text;
mod transformer;
pub(crate) mod vision;
mod vit;

use crate::error::Result;
use crate::ir::{DType, Value};
use crate::nn::Layers;

pub(crate) trait Architecture {
    /// The shape and type of each input for one example, without the batch axis.
    fn example(&self) -> Vec<(Vec<usize>, DType)>;

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>>;
}
