//! Layers, optimizers and initialisers, as torch.nn and torch.optim define them.

mod attention;
mod banded;
mod init;
mod layers;
mod layout;
pub(crate) mod lora;
mod optimizer;
mod recurrent;
pub(crate) mod sampling;
mod tally;

pub(crate) use attention::Attending;
pub(crate) use init::{Init, Rng};
pub(crate) use layers::{Convolution, Layers, ParamKind, ParamSpec, Site, Weights};
pub(crate) use layout::{Layout, Usage};
pub(crate) use optimizer::{Method, Optimizer};
pub(crate) use recurrent::{Cell, Recurrent};
pub(crate) use tally::Tally;
