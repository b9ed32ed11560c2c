//! Adds up the contributions to one node's gradient.

use crate::error::MAX_ELEMENTS;
use crate::ir::{Prim, Span, Value};

/// From this many on, shallow products are joined into one.
const MANY_PRODUCTS: usize = 8;

/// Two kinds of contribution come once for each step of a sequence, and are kept apart to be added at once.
#[derive(Clone, Default)]
pub(super) struct Sum<'g> {
    whole: Option<Value<'g>>,
    /// (axis, start, the slice's gradient). Each is a whole tensor, mostly zeros, so adding them one by one would take
    /// time quadratic in the sequence's length.
    slices: Vec<(usize, usize, Value<'g>)>,
    /// Products that are larger than their operands, as a recurrent weight's gradients are.
    products: Vec<Value<'g>>,
}

impl<'g> Sum<'g> {
    pub fn add(&mut self, part: Value<'g>) {
        match part.node().prim {
            Prim::Place { axis, ref spans, fill: 0 } if matches!(spans[..], [Span { step: 1, .. }]) => {
                let at = self.slices.partition_point(|&(other, start, _)| (other, start) <= (axis, spans[0].start));
                self.slices.insert(at, (axis, spans[0].start, part.input(0)));
            }
            Prim::Matmul { .. } if part.input(0).count() + part.input(1).count() <= part.count() => {
                self.products.push(part);
            }
            _ => self.add_whole(part),
        }
    }

    fn add_whole(&mut self, part: Value<'g>) {
        self.whole = Some(self.whole.map_or(part, |sum| sum + part));
    }

    /// `a1 b1 + a2 b2` is `[a1 a2] [b1; b2]`, which writes the result once.
    fn add_products(&mut self) {
        let products = std::mem::take(&mut self.products);
        let operands = products.iter().flat_map(|product| product.inputs());
        let elements = operands.fold(0usize, |sum, operand| sum.saturating_add(operand.count()));
        if products.len() < MANY_PRODUCTS || elements > MAX_ELEMENTS {
            return products.into_iter().for_each(|product| self.add_whole(product));
        }
        // First step first, as the slices are, so that the compiler finds the same concatenation and makes it once.
        let left: Vec<Value> = products.iter().rev().map(|product| product.input(0).t()).collect();
        let right: Vec<Value> = products.iter().rev().map(|product| product.input(1)).collect();
        let depth = products[0].rank() - 2;
        self.add_whole(Value::concat(&left, depth).t().matmul(Value::concat(&right, depth)));
    }

    /// None if nothing was added. Slices that follow one another are joined before they are padded to `node`'s shape.
    pub fn total(&mut self, node: Value) -> Option<Value<'g>> {
        self.add_products();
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
