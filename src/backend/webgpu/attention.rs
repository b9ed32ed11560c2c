//! Fills in the template of a fused attention.

use crate::backend::shader::{Fields, Writer};
use crate::error::Result;
use crate::ir::DType;
use crate::program::attention::{Axes, STATISTICS};
use crate::program::{AttentionPass, Kernel};

const ATTENTION: &str = template!("wgsl/attention.wgsl");

/// A workgroup's threads, down and across. `width` is that of the widest part of the result.
fn threads(pass: &AttentionPass, width: usize, software: bool) -> [usize; 2] {
    let [batch, heads, len, _] = pass.own_shape();
    // Shorter bands keep more of the device busy, and the keys' pass needs the most registers.
    let is_short = len <= 32 || batch * heads * len.div_ceil(64) < 128 || pass.owns_keys();
    if software { [4, 8] } else { [if is_short { 8 } else { 16 }, if width <= 32 { 8 } else { 16 }] }
}

/// The fields that say where a tensor's rows are. Their names end in `name`.
fn describe(writer: &mut Writer, fields: &mut Fields, name: &str, axes: &Axes) {
    let ([_, heads, len, width], [batch_stride, head_stride, row_stride, _]) = (axes.shape, axes.strides);
    for (field, value) in [
        ("offset", axes.offset),
        ("batch_stride", batch_stride),
        ("head_stride", head_stride),
        ("row_stride", row_stride),
        ("heads", heads as isize),
        ("len", len as isize),
        ("width", width as isize),
    ] {
        fields.set(&format!("{field}{name}"), writer.signed(value));
    }
}

/// The shader's entry point, and its number of workgroups.
pub(super) fn attention(
    writer: &mut Writer,
    kernel: &Kernel,
    pass: &AttentionPass,
    software: bool,
) -> Result<(String, usize)> {
    let (settings, [batch, heads, len, _]) = (pass.settings, pass.own_shape());
    let width = pass.summed().iter().fold(0, |widest, &operand| pass.tensors[operand].shape[3].max(widest));
    let [down, across] = threads(pass, width, software);
    let (spans, bands) = (width.div_ceil(4 * across), len.div_ceil(4 * down));
    let groups = spans * bands * batch * heads;
    let mut fields = writer.sizes(&[
        ("groups", groups),
        ("spans", spans),
        ("bands", bands),
        ("matrices", batch * heads),
        ("own_heads", heads),
        ("own_len", len),
        ("group", pass.group()),
        ("query_rows", pass.query_rows()),
        ("start0", 0),
        ("start1", pass.start_of(1)),
        ("scale", settings.scale as usize),
        ("threshold", settings.threshold() as usize),
        ("boost", settings.boost().to_bits() as usize),
    ]);
    fields.number("down", down).number("across", across);
    fields.number("fetches", across.div_ceil(down)).number("tensors", pass.tensors.len());
    fields.flag("forward", pass.is_forward()).flag("owns_keys", pass.owns_keys()).flag("causal", settings.causal);
    fields.flag("has_mask", settings.masked).flag("drops", settings.drops()).flag("cached", settings.cached);

    let buffers: Vec<String> = kernel.operands.iter().map(|operand| writer.bind(operand.buffer)).collect();
    for (at, axes) in pass.tensors.iter().enumerate() {
        describe(writer, &mut fields, &at.to_string(), axes);
        fields.set(&format!("buffer{at}"), buffers[at].clone());
    }
    for (name, at) in [("statistics", STATISTICS), ("mask", pass.mask_operand()), ("seed", buffers.len() - 1)] {
        if let Some(buffer) = buffers.get(at) {
            fields.set(name, format!("{buffer}_1"));
        }
    }
    if let Some((axes, dtype)) = &pass.mask {
        describe(writer, &mut fields, "m", axes);
        fields.set("key_stride", writer.signed(axes.strides[3])).flag("mask_keeps", *dtype == DType::I32);
    }
    for (at, &[own, other]) in pass.products().iter().enumerate() {
        fields.number(&format!("own{at}"), own).number(&format!("other{at}"), other);
    }
    for (at, &operand) in pass.summed().iter().enumerate() {
        fields.number(&format!("summed{at}"), operand);
    }
    fields.number("products", pass.products().len()).number("parts", pass.summed().len());
    fields.set("output", writer.bind(kernel.stores[0].buffer) + "_store");
    Ok((fields.render(ATTENTION)?, groups))
}
