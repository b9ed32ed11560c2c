//! Computes a run of nodes again when the backward pass reaches it, so that the forward pass need not keep them.
//!
//! Only an adapter leads here, so scripts/split.mjs keeps this module out of the first download.

use crate::ir::{Id, Prim, Value};

/// The copies of the run that the backward pass is in.
#[derive(Default)]
pub(super) struct Again<'g> {
    first: Id,
    copies: Vec<Value<'g>>,
}

impl<'g> Again<'g> {
    /// The node whose inputs and result the gradient rules should read in place of `value`'s.
    #[inline(never)]
    pub fn copy_of(&mut self, value: Value<'g>) -> Value<'g> {
        let graph = value.graph;
        if !(self.first..self.first + self.copies.len()).contains(&value.id) {
            let Some(run) = graph.recomputed.borrow().iter().find(|run| run.contains(&value.id)).cloned() else {
                return value;
            };
            *self = Self { first: run.start, copies: Vec::new() };
            for old in run.map(|id| graph.value(id)) {
                let inputs: Vec<Value> = old.inputs().into_iter().map(|input| self.input(input)).collect();
                self.copies.push(graph.on_behalf_of(old.origin(), || graph.copy(old, &inputs)));
            }
        }
        self.copies[value.id - self.first]
    }

    /// What follows from weights alone may be shared with the forward pass. A scalar variable is a random key.
    fn input(&self, old: Value<'g>) -> Value<'g> {
        match old.node().prim {
            Prim::Variable { .. } if old.rank() == 0 => old.anew(),
            ref prim if prim.is_leaf() => old,
            _ if old.id < self.first => old.anew(),
            _ => self.copies[old.id - self.first],
        }
    }
}
