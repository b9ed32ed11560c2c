//! Running sums.

use super::axis_of;
use crate::error::Result;
use crate::ir::Value;

/// Hillis and Steele's scan. After each pass an element holds the sum of twice as many of those before it, so there are
/// log₂(n) passes, each of which is one parallel kernel. Rounding errors grow with that logarithm too.
pub(crate) fn cumsum(x: Value, axis: isize) -> Result<Value> {
    let axis = axis_of(x.rank().max(1), axis)?;
    let size = x.shape().get(axis).copied().unwrap_or(1);
    let (mut sums, mut reach) = (x, 1);
    while reach < size {
        sums = sums + sums.narrow(axis, 0, size - reach).pad(axis, reach, 0, 0.0);
        reach *= 2;
    }
    Ok(sums)
}
