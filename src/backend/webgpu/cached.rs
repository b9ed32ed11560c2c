//! Fills in the template of one query's attention to a cache.

use crate::backend::shader::{Writer, cached};
use crate::error::Result;
use crate::program::{AttentionStage, Kernel};

const SLICES: &str = template!("wgsl/slices.wgsl");

/// The entry point of `Stage::Slices`, and its number of workgroups.
#[inline(never)]
pub(super) fn slices(
    writer: &mut Writer,
    kernel: &Kernel,
    head: &AttentionStage,
    software: bool,
) -> Result<(String, usize)> {
    let ((functions, mut fields), len) = (cached::attention_stage(writer, kernel, head)?, head.shape[3]);
    let fours = len / 4 - 1;
    fields.number("fours", fours).number("threads", if software { fours.next_multiple_of(16) } else { 128 });
    fields.set("output", writer.bind(kernel.stores[0].buffer) + "_store");
    Ok((functions + &fields.render(SLICES)?, kernel.count / len))
}
