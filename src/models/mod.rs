//! Networks that are built in Rust, from the ordinary layers and operations.

pub(crate) mod bert;
pub(crate) mod resnet;
pub(crate) mod vision;

use crate::error::Result;
use crate::ir::{DType, Value};
use crate::nn::Layers;

pub(crate) trait Architecture {
    /// The shape and type of each input for one example, without the batch axis.
    fn example(&self) -> Vec<(Vec<usize>, DType)>;

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>>;

    /// Our name for a tensor in a checkpoint, which may spell it another way.
    fn weight_name(&self, name: &str) -> String {
        name.into()
    }

    /// Whether a weight starts from its initialiser, whatever the checkpoint holds.
    fn is_fresh(&self, _name: &str) -> bool {
        false
    }
}
