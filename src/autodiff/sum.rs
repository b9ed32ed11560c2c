//! Adds up the contributions to one node's gradient.

use crate::ir::{Prim, Span, Value};

/// The gradients of slices are kept apart. Each is a whole tensor, mostly zeros, so adding one for every step of a
/// sequence would take time quadratic in its length.
#[derive(Clone, Default)]
pub(super) struct Sum<'g> {
    whole: Option<Value<'g>>,
    /// (axis, start, the slice's gradient)
    slices: Vec<(usize, usize, Value<'g>)>,
}

impl<'g> Sum<'g> {
    pub fn add(&mut self, part: Value<'g>) {
        match part.node().prim {
            Prim::Place { axis, ref spans, fill: 0 } if matches!(spans[..], [Span { step: 1, .. }]) => {
                let at = self.slices.partition_point(|&(other, start, _)| (other, start) <= (axis, spans[0].start));
                self.slices.insert(at, (axis, spans[0].start, part.input(0)));
            }
            _ => self.add_whole(part),
        }
    }

    fn add_whole(&mut self, part: Value<'g>) {
        self.whole = Some(self.whole.map_or(part, |sum| sum + part));
    }

    /// None if nothing was added. Slices that follow one another are joined before they are padded to `node`'s shape.
    pub fn total(&mut self, node: Value) -> Option<Value<'g>> {
        while let Some(&(axis, start, _)) = self.slices.first() {
            let (mut run, mut end) = (Vec::new(), start);
            self.slices.retain(|&(along, from, part)| {
                let follows = along == axis && from == end;
                if follows {
                    run.push(part);
                    end += part.size(axis);
                }
                !follows
            });
            self.add_whole(Value::concat(&run, axis).place(axis, Span { start, step: 1 }, node.size(axis), 0.0));
        }
        self.whole
    }
}
