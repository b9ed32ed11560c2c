//! What each node is there for. It is carried through every pass, so that a profile can name each kernel's layer.

use super::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Forward,
    Backward,
    /// The optimizer's work.
    Update,
    /// Of a kernel alone: it finishes a gradient and applies it.
    BackwardAndUpdate,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    /// The traced node that this one computes, differentiates or updates.
    pub node: Id,
    pub phase: Phase,
}

impl Origin {
    /// For work that serves no one node.
    pub fn general(phase: Phase) -> Self {
        Self { node: Id::MAX, phase }
    }
}
