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

/// The remainder with the sign of `a`, as in C, and whether Python's differs from it.
fn truncated_remainder<'g>(a: Value<'g>, b: Value<'g>) -> Result<(Value<'g>, Value<'g>)> {
    broadcast(&a.shape(), &b.shape())?;
    let integers = a.dtype() == DType::I32 && b.dtype() == DType::I32;
    ensure!(!integers || b.filled_with() != Some(0.0), Argument, "an integer cannot be divided by 0");
    let rest = if integers { b.select(a - a / b * b, 0.0) } else { a.binary(Binary::Rem, b) };
    Ok((rest, rest.ne(0.0) * rest.lt(0.0).ne(b.lt(0.0))))
}

pub(crate) fn remainder<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    let (rest, wraps) = truncated_remainder(a, b)?;
    Ok(wraps.select(rest + b, rest))
}

/// Agrees with `remainder`, which `floor(a / b)` would not: 1 / 0.1 rounds up to 10, but 0.1 goes into 1 nine times.
pub(crate) fn floor_div<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    let (rest, wraps) = truncated_remainder(a, b)?;
    if rest.dtype() == DType::I32 {
        return Ok(a / b - wraps);
    }
    let times = ((a - rest) / b).unary(Unary::Round) - wraps;
    Ok(b.eq(0.0).select(a.float() / b, times).detach())
}

/// The square root, with a gradient of zero at zero, as PyTorch's `norm` and `std` have.
pub(crate) fn root(squares: Value) -> Value {
    let is_zero = squares.eq(0.0);
    is_zero.select(squares.filled(0.0), is_zero.select(squares.filled(1.0), squares).sqrt())
}
