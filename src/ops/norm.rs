//! Normalisation.

use super::{axis_of, fits, reduce};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Value};

/// `x` less its mean. The second term removes the first one's rounding error, which a tiny variance would magnify.
pub(crate) fn centred<'g>(x: Value<'g>, axes: &[usize]) -> Value<'g> {
    let rough = x - x.mean(axes);
    rough - rough.mean(axes).detach()
}

/// `x` over its root mean square.
pub(crate) fn scaled<'g>(x: Value<'g>, axes: &[usize], eps: f64) -> Value<'g> {
    x * (1.0 / ((x * x).mean(axes) + eps).sqrt())
}

/// Layer norm over the last axis, or RMS norm without `centre`.
pub(crate) fn last_axis<'g>(
    x: Value<'g>,
    centre: bool,
    weight: Option<Value<'g>>,
    bias: Option<Value<'g>>,
    eps: f64,
) -> Result<Value<'g>> {
    ensure!(eps >= 0.0, Argument, "eps must not be negative");
    let (x, axes) = (x.float(), [axis_of(x.rank(), -1)?]);
    let mut y = scaled(if centre { centred(x, &axes) } else { x }, &axes, eps);
    if let Some(weight) = weight {
        fits("weight", weight, &x.shape())?;
        y = y * weight;
    }
    if let Some(bias) = bias {
        fits("bias", bias, &x.shape())?;
        y = y + bias;
    }
    Ok(y)
}

/// `x` over its L2 norm along an axis.
pub(crate) fn normalize(x: Value, axis: isize) -> Result<Value> {
    Ok(x / reduce::length(x, &[axis], true)?.binary(Binary::Max, 1e-12))
}
