//! The layers that turn a body's features into a score for each label.

use super::config::{Activation, dropout};
use super::description::{Describe, Description};
use crate::error::Result;
use crate::ir::Value;
use crate::nn::{Init, Layers};

pub(super) struct Head {
    /// A square layer before the last one.
    pub dense: Option<Dense>,
    /// Of the last layer's input.
    pub dropout: f64,
    /// The last layer's name.
    pub output: &'static str,
    /// The standard deviation of fresh weights, whose biases are 0. Without it, they start as torch.nn's do.
    pub deviation: Option<f32>,
}

pub(super) struct Dense {
    pub name: &'static str,
    /// Of its input.
    pub dropout: f64,
    pub activation: Activation,
}

impl Head {
    pub fn forward<'g>(&self, nn: Layers<'g>, mut x: Value<'g>, labels: usize) -> Result<Value<'g>> {
        let linear = |name: &str, x, features| match self.deviation {
            Some(deviation) => nn.linear_from(name, x, features, Init::Normal(deviation), Some(Init::Constant(0.0))),
            None => nn.linear(name, x, features, true),
        };
        if let Some(dense) = &self.dense {
            x = dense.activation.apply(linear(dense.name, dropout(nn, x, dense.dropout)?, x.size(1))?);
        }
        linear(self.output, dropout(nn, x, self.dropout)?, labels)
    }
}

impl Describe for Dense {
    fn describe(&self) -> Description {
        Description::record(&[("name", &self.name), ("activation", &self.activation)])
    }
}
