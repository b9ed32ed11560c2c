//! What both GPU backends share of the kernels that write and read a cache of keys and values.
//!
//! Only language models have these kernels, so scripts/split.mjs keeps each module of this name out of the first
//! download. Their functions must not be inlined for that.

use super::{Fields, Writer};
use crate::error::Result;
use crate::ir::Stage;
use crate::program::{AttentionStage, Kernel};

const CACHE: &str = template!("common/cache.wgsl");

/// For an `Append`, the flat index of the variable at which the kernel's own indices start.
#[inline(never)]
pub(in crate::backend) fn first_appended(writer: &mut Writer, kernel: &Kernel, size: usize, inner: usize) -> String {
    let position = writer.bind(kernel.operands[0].buffer);
    format!("clamp(i32({position}_1(0).x), 0, {}) * {}", writer.size(size - kernel.count / inner), writer.size(inner))
}

/// The functions of a stage, and the fields of its sizes. Any stage but `Slices` has a `head_at` among them.
#[inline(never)]
pub(in crate::backend) fn attention_stage(
    writer: &mut Writer,
    kernel: &Kernel,
    head: &AttentionStage,
) -> Result<(String, Fields)> {
    let ([queries, heads, slices, len], last) = (head.shape, head.tensors[head.tensors.len() - 1]);
    let mut fields = writer.sizes(&[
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
            fields.set(&format!("{name}{at}"), writer.signed(value));
        }
        fields.set(&format!("buffer{at}"), writer.bind(kernel.operands[at].buffer));
    }
    fields.set("position", writer.bind(kernel.operands[kernel.operands.len() - 1].buffer));
    fields.number("tensors", head.tensors.len()).flag("merges", head.stage == Stage::Merge);
    fields.flag("scores", head.stage == Stage::Scores).flag("sums", head.stage == Stage::Sums);
    Ok((fields.render(CACHE)?, fields))
}
