//! Layers, optimizers and initialisers, as torch.nn and torch.optim define them.

mod init;
mod layers;
mod layout;
mod optimizer;

pub(crate) use init::{Init, Rng};
pub(crate) use layers::{Layers, ParamKind, ParamSpec, Weights};
pub(crate) use layout::{Layout, Usage};
pub(crate) use optimizer::{Method, Optimizer};
