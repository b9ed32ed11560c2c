//! Losses. Each is a scalar mean.

use super::{activation, as_indices, axis_of};
use crate::error::{Result, ensure};
use crate::ir::{Unary, Value};

fn mean_of(x: Value, terms: usize) -> Value {
    x.total() / terms as f64
}

fn same_shape(x: Value, targets: Value) -> Result<()> {
    // Broadcasting [n, 1] against [n] would train on nonsense without a word.
    ensure!(
        x.shape() == targets.shape(),
        Shape,
        "outputs {:?} and targets {:?} must have one shape",
        x.shape(),
        targets.shape()
    );
    Ok(())
}

/// The classes are the last axis. A computed label that is out of range adds nothing to the sum.
pub(crate) fn cross_entropy<'g>(logits: Value<'g>, labels: Value<'g>) -> Result<Value<'g>> {
    let (last, shape) = (axis_of(logits.rank(), -1)?, logits.shape());
    ensure!(
        *labels.shape() == shape[..last],
        Shape,
        "logits {shape:?} need labels {:?}, not {:?}",
        &shape[..last],
        labels.shape()
    );
    let labels = as_indices(labels, 0, shape[last] as i32, "a label")?.reshape(&logits.shape_with(last, 1));
    let picked = labels.eq(logits.positions(last)).select(activation::log_softmax(logits, -1)?, 0.0);
    Ok(mean_of(-picked.sum(&[last]), labels.count()))
}

pub(crate) fn binary_cross_entropy<'g>(logits: Value<'g>, targets: Value<'g>) -> Result<Value<'g>> {
    same_shape(logits, targets)?;
    let x = logits.float();
    // One branch serves x = 0 in both terms, which gives the smooth gradient there.
    let positive = x.gt(0.0);
    let tail = positive.select(-x, x).exp().unary(Unary::Log1p);
    Ok(mean_of(positive.select(x, 0.0) - x * targets + tail, x.count()))
}

pub(crate) fn mse<'g>(x: Value<'g>, targets: Value<'g>) -> Result<Value<'g>> {
    same_shape(x, targets)?;
    let difference = x.float() - targets;
    Ok(mean_of(difference * difference, x.count()))
}
