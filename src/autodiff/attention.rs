//! The gradients of attention that have no kernel: by its mask, and the second derivatives. They come from
//! differentiating its composition, so their memory is quadratic in the length.

use super::grad;
use crate::error::Result;
use crate::ir::{Attention, Prim, Value, check_shape};

/// Given the gradient `g` of `y`, which is an attention, that of its input number `index`.
pub(super) fn first<'g>(settings: Attention, y: Value<'g>, index: usize, g: Value<'g>) -> Result<Value<'g>> {
    if index < Attention::MASK {
        let inputs = [&y.inputs()[..], &[g]].concat();
        return Ok(y.graph.add(Prim::AttentionGradient(settings, index), &inputs, &inputs[index].shape(), y.dtype()));
    }
    let inputs = own_inputs(y)?;
    backward(settings.composed(&inputs), g, inputs[index])
}

/// The same where `y` is the gradient of an attention's input number `of`.
pub(super) fn second<'g>(
    settings: Attention,
    of: usize,
    y: Value<'g>,
    index: usize,
    g: Value<'g>,
) -> Result<Value<'g>> {
    let inputs = own_inputs(y)?;
    backward(backward(settings.composed(&inputs), inputs[Attention::GRADIENT], inputs[of])?, g, inputs[index])
}

/// A new node for each input, so that one value in two roles gets a gradient for each.
fn own_inputs(y: Value) -> Result<Vec<Value>> {
    check_shape(&y.input(0).shape_with(3, y.input(1).size(2)))?;
    Ok(y.inputs().into_iter().map(|input| input.apply(Prim::Reshape, &[], &input.shape())).collect())
}

/// The gradient of `x`, given that of `y`.
fn backward<'g>(y: Value<'g>, g: Value<'g>, x: Value<'g>) -> Result<Value<'g>> {
    Ok(grad((y * g).total(), &[x])?[0])
}
