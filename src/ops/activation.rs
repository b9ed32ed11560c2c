//! Activation functions, written so that no intermediate overflows.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::axes_of;
use crate::error::Result;
use crate::ir::{Binary, DType, Reducer, Unary, Value};

pub(crate) fn relu(x: Value) -> Value {
    if x.dtype() == DType::I32 { x.binary(Binary::Max, 0.0) } else { x.relu() }
}

pub(crate) fn leaky_relu(x: Value, slope: f64) -> Value {
    x.gt(0.0).select(x, x * slope)
}

pub(crate) fn elu(x: Value, alpha: f64) -> Value {
    let positive = x.gt(0.0);
    positive.select(x, positive.select(x.filled(0.0), x).unary(Unary::Expm1) * alpha)
}

pub(crate) fn gelu(x: Value, tanh: bool) -> Value {
    let curve = if tanh {
        ((x + x * x * x * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2)).unary(Unary::Tanh)
    } else {
        (x * FRAC_1_SQRT_2).unary(Unary::Erf)
    };
    x * 0.5 * (curve + 1.0)
}

pub(crate) fn softplus(x: Value) -> Value {
    let linear = x.gt(20.0);
    linear.select(x, linear.select(x.filled(0.0), x).exp().unary(Unary::Log1p))
}

/// `x` less its maximum. The shift cancels in every use, so it needs no gradient.
fn shifted<'g>(x: Value<'g>, axes: &[usize]) -> Value<'g> {
    x - x.reduce(Reducer::Max, axes).detach()
}

pub(crate) fn softmax(x: Value, axis: isize) -> Result<Value> {
    let axes = axes_of(x.rank(), &[axis])?;
    let weights = shifted(x.float(), &axes).exp();
    Ok(weights / weights.sum(&axes))
}

pub(crate) fn log_softmax(x: Value, axis: isize) -> Result<Value> {
    let axes = axes_of(x.rank(), &[axis])?;
    let x = shifted(x.float(), &axes);
    Ok(x - x.exp().sum(&axes).log())
}
