//! Finds the work that is the same on every run, because it depends on weights and constants alone.

use super::{Graph, Prim, Value};

/// A value of up to this many elements is cheap to keep, whatever it was made from.
const SMALL: usize = 1 << 14;

/// How a node depends on what is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fixed {
    /// It may differ from run to run.
    No,
    /// It is made from stored tensors that take about this many words, or with 0, from nothing stored.
    From { words: usize },
}

impl Fixed {
    /// Whether the node is worth computing once and keeping. One that is larger than its weights, such as a broadcast
    /// or a decoded copy, would cost too much memory, unless it is a product, which is dear to repeat.
    pub fn is_worth_keeping(self, value: Value) -> bool {
        let Self::From { words: words @ 1.. } = self else { return false };
        let prim = &value.node().prim;
        let is_computed = !prim.is_leaf() && !prim.is_view();
        is_computed && (value.count() <= words.max(SMALL) || matches!(prim, Prim::Matmul { .. }))
    }
}

impl Graph {
    /// For each node. `changes` says which variables a run writes.
    pub fn fixed(&self, changes: &dyn Fn(u32) -> bool) -> Vec<Fixed> {
        let mut found: Vec<Fixed> = Vec::with_capacity(self.len());
        for value in (0..self.len()).map(|id| self.value(id)) {
            let node = value.node();
            let combine = |so_far: Fixed, input: Fixed| match (so_far, input) {
                (Fixed::From { words: a }, Fixed::From { words: b }) => {
                    let is_join = matches!(node.prim, Prim::Place { .. });
                    Fixed::From { words: if is_join { a.saturating_add(b) } else { a.max(b) } }
                }
                _ => Fixed::No,
            };
            found.push(match node.prim {
                Prim::Input(_) => Fixed::No,
                Prim::Variable { id, .. } if changes(id) => Fixed::No,
                Prim::Variable { encoding, .. } => Fixed::From { words: encoding.words(value.count()) },
                Prim::Constant(_) if value.count() > SMALL => Fixed::From { words: value.count() },
                _ => node.inputs.iter().map(|&input| found[input]).fold(Fixed::From { words: 0 }, combine),
            });
        }
        found
    }
}
