//! Sorting, as a chain of `Merge` nodes.

use super::{Prim, Value};

impl Value<'_> {
    /// For i32 keys [rows, n], the positions of each row's `wanted` smallest, in order. Equal keys keep their order.
    ///
    /// Runs stop growing once they are `wanted` long, so from then on each pass has half as much to do.
    pub fn smallest(self, wanted: usize) -> Self {
        let mut order = self.positions(1).expand(&self.shape());
        let mut run = 1;
        while wanted > 0 && run < order.size(1) {
            let (length, kept) = (order.size(1), wanted.min(2 * run));
            let merged_length = length / (2 * run) * kept + kept.min(length % (2 * run));
            order = self.apply(Prim::Merge { run, kept }, &[order], &[self.size(0), merged_length]);
            run = kept;
        }
        order.slice(1, 0, wanted, 1)
    }
}
