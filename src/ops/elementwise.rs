//! Arithmetic and comparisons, with PyTorch's type promotion.

use super::broadcast;
use crate::error::{Result, ensure};
use crate::ir::{Binary, DType, Unary, Value};

pub(crate) fn binary<'g>(f: Binary, a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    broadcast(&a.shape(), &b.shape())?;
    Ok(a.binary(f, b))
}

/// A function that is defined on floats, and so turns i32 into f32.
pub(crate) fn float(f: Unary, x: Value) -> Result<Value> {
    Ok(x.float().unary(f))
}

/// A function that leaves whole numbers alone.
pub(crate) fn rounding(f: Unary, x: Value) -> Result<Value> {
    Ok(if x.dtype() == DType::I32 { x } else { x.unary(f) })
}

pub(crate) fn clamp(x: Value, min: f64, max: f64) -> Result<Value> {
    ensure!(!min.is_nan() && !max.is_nan(), Argument, "the bounds must not be NaN");
    let whole = |bound: f64| bound.fract() == 0.0 || bound.is_infinite();
    let x = if whole(min) && whole(max) { x } else { x.float() };
    // Selects, not maximum and minimum: as in PyTorch 2.16, no gradient passes at a bound.
    let raised = x.le(min).select(x.filled(min), x);
    Ok(x.filled(max).le(raised).select(x.filled(max), raised))
}

pub(crate) fn select<'g>(condition: Value<'g>, a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    broadcast(&condition.shape(), &broadcast(&a.shape(), &b.shape())?)?;
    Ok(condition.select(a, b))
}
