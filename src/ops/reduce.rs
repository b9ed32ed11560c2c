//! Reductions over axes.

use super::{axes_of, elementwise, norm};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Reducer, Unary, Value};

/// Runs `reduce`, which keeps the axes, and then drops them unless asked not to.
fn over<'g>(
    x: Value<'g>,
    axes: &[isize],
    keep_dims: bool,
    reduce: &dyn Fn(&[usize]) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    let axes = axes_of(x.rank(), axes)?;
    let kept: Vec<usize> = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.size(axis)).collect();
    let result = reduce(&axes)?;
    Ok(if keep_dims { result } else { result.reshape(&kept) })
}

fn checked<'g>(reducer: Reducer, x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    let defined = reducer == Reducer::Sum || axes.iter().all(|&axis| x.size(axis) > 0);
    ensure!(defined, Shape, "axes {axes:?} of {:?} hold no elements to choose from", x.shape());
    Ok(x.reduce(reducer, axes))
}

pub(crate) fn reduce<'g>(reducer: Reducer, x: Value<'g>, axes: &[isize], keep_dims: bool) -> Result<Value<'g>> {
    over(x, axes, keep_dims, &|axes| checked(reducer, x, axes))
}

pub(crate) fn mean<'g>(x: Value<'g>, axes: &[isize], keep_dims: bool) -> Result<Value<'g>> {
    over(x, axes, keep_dims, &|axes| Ok(x.mean(axes)))
}

pub(crate) fn logsumexp<'g>(x: Value<'g>, axes: &[isize], keep_dims: bool) -> Result<Value<'g>> {
    let x = x.float();
    over(x, axes, keep_dims, &|axes| {
        let top = x.reduce(Reducer::Max, axes).detach();
        // An infinite maximum would turn the differences into NaN.
        let shift = top.unary(Unary::Abs).le(f64::from(f32::MAX)).select(top, 0.0);
        Ok((x - shift).exp().sum(axes).log() + shift)
    })
}

/// The position of the first extreme, where NaN counts as one. With no axis, it is the position among all elements.
pub(crate) fn arg(reducer: Reducer, x: Value, axis: Option<isize>, keep_dims: bool) -> Result<Value> {
    let Some(axis) = axis.filter(|_| x.rank() > 0) else {
        let flat = arg(reducer, x.reshape(&[x.count()]), axis.or(Some(0)), false)?;
        return Ok(flat.reshape(&vec![1; if keep_dims { x.rank() } else { 0 }]));
    };
    over(x, &[axis], keep_dims, &|axes| {
        let hit = x.eq(checked(reducer, x, axes)?).binary(Binary::Max, x.float().unary(Unary::IsNan));
        Ok(hit.select(x.positions(axes[0]), x.size(axes[0]) as f64).reduce(Reducer::Min, axes))
    })
}

pub(crate) fn variance<'g>(x: Value<'g>, axes: &[isize], keep_dims: bool, correction: f64) -> Result<Value<'g>> {
    ensure!(correction.is_finite(), Argument, "the correction must be a finite number");
    over(x, axes, keep_dims, &|axes| {
        let samples: f64 = axes.iter().map(|&axis| x.size(axis) as f64).product();
        let deviations = norm::centred(x.float(), axes);
        let squares = (deviations * deviations).sum(axes);
        let quotient = squares / (samples - correction).max(0.0);
        // A GPU need not make NaN of 0 / 0.
        Ok(if samples > correction { quotient } else { squares.gt(0.0).select(quotient, f64::NAN) })
    })
}

/// The L2 norm.
pub(crate) fn length<'g>(x: Value<'g>, axes: &[isize], keep_dims: bool) -> Result<Value<'g>> {
    let x = x.float();
    over(x, axes, keep_dims, &|axes| Ok(elementwise::root((x * x).sum(axes))))
}

/// Multiplies the two halves of each axis until one element is left. Unlike dividing the product by each factor, that
/// gives the right gradient where a factor is zero.
pub(crate) fn product<'g>(x: Value<'g>, axes: &[isize], keep_dims: bool) -> Result<Value<'g>> {
    let along = |mut factors: Value<'g>, &axis: &usize| {
        while factors.size(axis) != 1 {
            let half = factors.size(axis).div_ceil(2).max(1);
            let even = factors.pad(axis, 0, 2 * half - factors.size(axis), 1.0);
            factors = even.narrow(axis, 0, half) * even.narrow(axis, half, half);
        }
        factors
    };
    over(x, axes, keep_dims, &|axes| Ok(axes.iter().fold(x, along)))
}
