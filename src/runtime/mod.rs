//! Ties graphs to devices. A `Store` holds named weights, a `Trace` records a function of them, and a `Plan` runs it.

pub(crate) mod adapter;
pub(crate) mod devices;
mod hoisted;
mod labels;
pub(crate) mod language;
mod lease;
mod param;
mod plan;
mod scope;
mod scratch;
mod session;
mod stateless;
mod store;
mod trace;
mod trainer;
mod variable;

pub(crate) use param::Param;
pub(crate) use plan::{Plan, Port};
pub(crate) use scope::{Declarations, Scope};
pub(crate) use session::Session;
pub(crate) use stateless::{FlatModel, Mlp};
pub(crate) use store::{Storage, Store};
pub(crate) use trace::Trace;
pub(crate) use trainer::Trainer;
pub(crate) use variable::Variable;
