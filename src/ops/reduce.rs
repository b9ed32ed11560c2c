//! Reductions over axes.

use super::axes_of;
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

/// The position of the first extreme, where NaN counts as one.
pub(crate) fn arg(reducer: Reducer, x: Value, axis: isize) -> Result<Value> {
    if x.rank() == 0 {
        return arg(reducer, x.reshape(&[1]), axis);
    }
    over(x, &[axis], false, &|axes| {
        let hit = x.eq(checked(reducer, x, axes)?).binary(Binary::Max, x.float().unary(Unary::IsNan));
        Ok(hit.select(x.positions(axes[0]), x.size(axes[0]) as f64).reduce(Reducer::Min, axes))
    })
}
