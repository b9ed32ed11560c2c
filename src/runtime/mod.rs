//! Ties graphs to devices: variables, compiled plans, models and trainers.

pub(crate) mod devices;
mod model;
mod param;
mod plan;
mod session;
mod stateless;
mod trace;
mod trainer;
mod variable;

pub(crate) use model::{Model, Survey};
pub(crate) use param::Param;
pub(crate) use plan::{Plan, Port};
pub(crate) use session::Session;
pub(crate) use stateless::{FlatModel, Mlp};
pub(crate) use trace::Trace;
pub(crate) use trainer::{Trainer, hits};
pub(crate) use variable::Variable;
