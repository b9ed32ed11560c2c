//! What both GPU backends share of the kernels that write and read a cache of keys and values.

use super::{Fields, Writer};
use crate::error::Result;
use crate::ir::Stage;
use crate::program::{AttentionStage, Kernel};

const CACHE: &str = template!("common/cache.wgsl");

impl Writer<'_> {
    /// For an `Append`, the flat index of the variable at which the kernel's own indices start.
    pub fn first_appended(&mut self, kernel: &Kernel, size: usize, inner: usize) -> String {
        let position = self.bind(kernel.operands[0].buffer);
        format!("clamp(i32({position}_1(0).x), 0, {}) * {}", self.size(size - kernel.count / inner), self.size(inner))
    }

    /// The functions of a stage, and the fields of its sizes. Any stage but `Slices` has a `head_at` among them.
    pub fn attention_stage(&mut self, kernel: &Kernel, head: &AttentionStage) -> Result<(String, Fields)> {
        let ([queries, heads, slices, len], last) = (head.shape, head.tensors[head.tensors.len() - 1]);
        let mut fields = self.sizes(&[
            ("queries", queries),
            ("heads", heads),
            ("len", len),
            ("group", heads / last.shape[1]),
            ("capacity", last.shape[2]),
            ("width", last.shape[3]),
            ("scale", head.scale as usize),
        ]);
        // A number in the text, so that a loop over the slices has all its reads in flight at once.
        fields.number("slices", if head.stage == Stage::Merge { last.shape[2] } else { slices });
        for (at, axes) in head.tensors.iter().enumerate() {
            let [first, second, third, _] = axes.strides;
            for (name, value) in [("offset", axes.offset), ("first", first), ("second", second), ("third", third)] {
                fields.set(&format!("{name}{at}"), self.signed(value));
            }
            fields.set(&format!("buffer{at}"), self.bind(kernel.operands[at].buffer));
        }
        fields.set("position", self.bind(kernel.operands[kernel.operands.len() - 1].buffer));
        fields.number("tensors", head.tensors.len()).flag("merges", head.stage == Stage::Merge);
        fields.flag("scores", head.stage == Stage::Scores).flag("sums", head.stage == Stage::Sums);
        Ok((fields.render(CACHE)?, fields))
    }
}
