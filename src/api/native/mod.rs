//! Models, training and files.

mod bert;
mod checkpoint;
mod hub;
mod language;
mod language_files;
mod layers;
mod model;
mod safetensors;
mod trainer;

pub use crate::ir::Precision;
pub use bert::{Bert, BertInputs, BertOptions};
pub use hub::{HubModel, HubOptions};
pub use language::{GenerateOptions, LanguageModel, LanguageOptions};
pub use layers::Layers;
pub use model::Model;
pub use safetensors::{read_safetensors, write_safetensors};
pub use trainer::{Optimizer, Trainer};
