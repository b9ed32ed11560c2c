//! Sorting along an axis. It is stable, and NaN counts as the largest value.

use super::{axis_of, indexing};
use crate::error::{Result, ensure};
use crate::ir::{DType, Unary, Value, count};

/// The values in order, and their positions.
pub(crate) fn sort(x: Value, axis: isize, descending: bool) -> Result<[Value; 2]> {
    first_in_order(x, None, axis, descending)
}

/// The `k` largest values, largest first, and their positions.
pub(crate) fn topk(x: Value, k: usize, axis: isize) -> Result<[Value; 2]> {
    first_in_order(x, Some(k), axis, true)
}

fn first_in_order(x: Value, wanted: Option<usize>, axis: isize, descending: bool) -> Result<[Value; 2]> {
    if x.rank() == 0 {
        ensure!(wanted != Some(0), Shape, "k must be 1 for a scalar");
        return Ok(first_in_order(x.reshape(&[1]), wanted, axis, descending)?.map(|result| result.reshape(&[])));
    }
    let (axis, last) = (axis_of(x.rank(), axis)?, x.rank() - 1);
    let size = x.size(axis);
    let wanted = wanted.unwrap_or(size);
    ensure!(wanted <= size, Shape, "k is {wanted}, but axis {axis} of {:?} has only {size} elements", x.shape());

    let lines = x.transpose(axis, last);
    let keys = if x.dtype() == DType::F32 { lines.unary(Unary::SortKey) } else { lines };
    // Unlike negation, this cannot overflow.
    let keys = if descending { -1.0 - keys } else { keys };
    let order = keys.reshape(&[count(&lines.shape()[..last]), size]).smallest(wanted);
    let positions = order.reshape(&lines.shape_with(last, wanted)).transpose(axis, last);
    Ok([indexing::pick(x, axis, positions), positions])
}
