//! The user-level operations, composed from primitives. Each checks its arguments, and `table` lists them all.

pub(crate) mod activation;
pub(crate) mod attention;
pub(crate) mod conv;
mod einsum;
pub(crate) mod elementwise;
mod indexing;
mod indices;
pub(crate) mod linalg;
pub(crate) mod loss;
pub(crate) mod movement;
pub(crate) mod norm;
pub(crate) mod pad;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod resize;
pub(crate) mod sample;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod table;

pub(crate) use indices::{as_indices, as_labels, check_indices};

use crate::error::{Result, ensure, error};
use crate::ir::{Value, broadcast_shapes, check_shape};

/// An axis of a tensor of `rank`, where a negative one counts from the end.
pub(crate) fn axis_of(rank: usize, axis: isize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as isize } else { axis };
    ensure!((0..rank as isize).contains(&index), Shape, "axis {axis} is out of range for a tensor of rank {rank}");
    Ok(index as usize)
}

/// Distinct axes; none at all means every axis.
pub(crate) fn axes_of(rank: usize, axes: &[isize]) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &axis in axes {
        // As in PyTorch, a scalar answers to axes 0 and -1.
        let index = axis_of(rank.max(1), axis)?;
        ensure!(!found.contains(&index), Argument, "axes {axes:?} name axis {index} twice");
        found.push(index);
    }
    Ok(if found.is_empty() || rank == 0 { (0..rank).collect() } else { found })
}

pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let shape = broadcast_shapes(a, b).ok_or_else(|| error!(Shape, "shapes {a:?} and {b:?} do not broadcast"))?;
    check_shape(&shape)?;
    Ok(shape)
}

/// Checks that `value` broadcasts to `shape` without enlarging it.
pub(crate) fn fits(what: &str, value: Value, shape: &[usize]) -> Result<()> {
    let own = value.shape();
    ensure!(broadcast_shapes(&own, shape).as_deref() == Some(shape), Shape, "{what} {own:?} does not fit {shape:?}");
    Ok(())
}
